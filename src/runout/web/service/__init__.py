"""``runout serve``: saved models behind HTTP."""

from runout.web.service._app import build_app
from runout.web.service._registry import ModelRegistry

__all__ = ["ModelRegistry", "build_app"]
