"""The question ``repairs``."""

TEXT = "Which machines cost most, which are getting worse, and what repairs should I plan for?"
