"""The question ``life``."""

TEXT = "How long has it left?"
