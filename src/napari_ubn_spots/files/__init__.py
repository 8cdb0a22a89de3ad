"""Reading and writing images, tables, settings and results."""
