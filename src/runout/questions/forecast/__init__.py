"""The question ``forecast``."""

TEXT = "Where is it heading?"
