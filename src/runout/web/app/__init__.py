"""The workbench in the browser."""

from typing import TYPE_CHECKING

from runout.data.lazy import lazy_exports
from runout.web.app._workspace import Workspace

if TYPE_CHECKING:
    from runout.web.app._routes import MOST_UPLOAD_BYTES, workbench

__all__ = ["MOST_UPLOAD_BYTES", "Workspace", "workbench"]
# Each job's process imports this package, and has no use for FastAPI.
__getattr__ = lazy_exports(__name__, dict.fromkeys(("MOST_UPLOAD_BYTES", "workbench"), "_routes"))
