"""Untyped cells to numbers, times and labels."""
