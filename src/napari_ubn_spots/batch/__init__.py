"""Many files in, one set of tables and a page out."""
