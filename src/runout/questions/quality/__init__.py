"""The question ``quality``."""

TEXT = "Which units will be bad, or what will they yield?"
