"""Short texts in any script: their recurring problems, and what their words foretell."""

from runout.text._groups import TextGroups, group_texts
from runout.text._linear import TextModel, fit_text_model
from runout.text._terms import BLANK, TextTerms, whole_term

__all__ = [
    "BLANK",
    "TextGroups",
    "TextModel",
    "TextTerms",
    "fit_text_model",
    "group_texts",
    "whole_term",
]
