"""The question ``diagnose``."""

TEXT = "What caused it, and what should be done?"
