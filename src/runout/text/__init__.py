"""Short texts in any script: their recurring problems, and what their words foretell."""

from runout.text._groups import TextGroups, group_texts

__all__ = ["TextGroups", "group_texts"]
