"""The question ``wafers``."""

TEXT = "Which pattern is on this wafer?"
