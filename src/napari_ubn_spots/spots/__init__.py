"""From the field to outlined spots and their table."""
