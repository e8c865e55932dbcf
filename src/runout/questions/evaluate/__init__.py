"""The question ``evaluate``."""

TEXT = "Is this model, made elsewhere, any good?"
