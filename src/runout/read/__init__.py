"""Files and frames to typed tables. Roles are decided in ``runout.schema``."""

from importlib import import_module
from typing import TYPE_CHECKING

from runout.read.cells.labels import id_text, respellings
from runout.read.formats.encoding import read_text
from runout.read.names import find_column, hints_at_axis, match_names, names_a_tag, names_an_id
from runout.read.sources.files import Source
from runout.read.sources.received import ReceivedData
from runout.read.table import Table, TableSchema, read_table

if TYPE_CHECKING:
    from runout.schema.units import read_units, reread_units

__all__ = [
    "ReceivedData",
    "Source",
    "Table",
    "TableSchema",
    "find_column",
    "hints_at_axis",
    "id_text",
    "match_names",
    "names_a_tag",
    "names_an_id",
    "read_table",
    "read_text",
    "read_units",
    "reread_units",
    "respellings",
]


def __getattr__(name: str) -> object:
    """The manual gives these two functions of ``runout.schema`` under this package."""
    if name not in ("read_units", "reread_units"):
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module("runout.schema.units"), name)
