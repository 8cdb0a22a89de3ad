"""Images too large for memory, fitted in overlapping chunks."""
