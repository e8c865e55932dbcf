"""The question ``compare``."""

TEXT = "Did the change help, and do these tools, suppliers or lines match?"
