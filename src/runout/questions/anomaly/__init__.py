"""The question ``anomaly``."""

TEXT = "Is it behaving abnormally?"
