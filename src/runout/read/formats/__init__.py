"""Each file format to untyped cells under their column names."""
