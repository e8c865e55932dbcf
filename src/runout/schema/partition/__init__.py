"""Cutting inputs that are too large for memory into groups of whole machines or units."""

from runout.read.sources.parts import SourceChunk, SourcePart
from runout.read.streams import parquet_size
from runout.schema.partition.keys import KEY, ROW, CannotPartition, keys_of
from runout.schema.partition.partitioner import (
    CELLS_PER_GROUP,
    Partition,
    Partitioner,
    PartitionSpec,
)
from runout.schema.traces.reshape import FILE_TAG

__all__ = [
    "CELLS_PER_GROUP",
    "FILE_TAG",
    "KEY",
    "ROW",
    "CannotPartition",
    "Partition",
    "PartitionSpec",
    "Partitioner",
    "SourceChunk",
    "SourcePart",
    "keys_of",
    "parquet_size",
]
