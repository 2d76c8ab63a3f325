"""Label tables: their file formats, their columns, and the files that their rows name."""
