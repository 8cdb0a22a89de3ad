"""The UBN field: its density, its two engines and its intervals."""
