"""Wafer maps in NumPy's files and in STDF files."""
