"""The question ``curves``."""

TEXT = "How do the curves differ, and what shapes them?"
