"""``runout optimize``: the best settings, a process window, and the next runs."""

TEXT = "What should I set, and what should I try next?"
