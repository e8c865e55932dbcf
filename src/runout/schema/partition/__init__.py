"""Inputs too large to hold, cut into groups of whole machines or units."""

from runout.read.sources.parts import Chunk, Part
from runout.read.streams import parquet_size
from runout.schema.partition.keys import KEY, ROW, NotDivisible, keys_of
from runout.schema.partition.partitioner import CELLS_PER_GROUP, Dealer, Division, Group
from runout.schema.traces.reshape import FILE_TAG

__all__ = [
    "CELLS_PER_GROUP",
    "FILE_TAG",
    "KEY",
    "ROW",
    "Chunk",
    "Dealer",
    "Division",
    "Group",
    "NotDivisible",
    "Part",
    "keys_of",
    "parquet_size",
]
