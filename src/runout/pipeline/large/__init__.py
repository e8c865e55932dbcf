"""Scoring and learning from inputs that are too large to hold."""
