"""The question ``failure``."""

TEXT = "Which machine fails soon, and from what?"
