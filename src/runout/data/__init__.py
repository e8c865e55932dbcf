"""Data types and small helpers that every package shares. Import them from their modules."""
