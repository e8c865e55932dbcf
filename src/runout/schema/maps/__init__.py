"""Die tables, arrays and STDF files to ``Wafers``."""

from runout.schema.maps.wafers import read_wafers

__all__ = ["read_wafers"]
