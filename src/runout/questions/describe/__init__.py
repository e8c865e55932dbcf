"""The question ``describe``."""

TEXT = "What happened, where, and is this data fit for modelling?"
