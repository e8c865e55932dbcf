"""Some of a source's rows, already fetched, that are read as the whole source would be."""

from dataclasses import dataclass

import polars as pl

from runout.data.findings import Finding
from runout.data.roles import DecimalMark


@dataclass(frozen=True)
class SourceChunk:
    name: str
    frame: pl.DataFrame
    decimal: DecimalMark | None = None


class SourcePart(str):
    """As text it is the source's name, so that commands, studies and reasons keep to that."""

    chunks: tuple[SourceChunk, ...] = ()
    findings: tuple[Finding, ...] = ()

    @classmethod
    def of(cls, name: str, chunks: tuple[SourceChunk, ...]) -> "SourcePart":
        part = cls(name)
        part.chunks = chunks
        return part
