"""A subset of a source's rows, held in memory and read in place of the whole source."""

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
    """Rows of a source. As a string it is the source's name, which messages and studies use."""

    chunks: tuple[SourceChunk, ...] = ()
    findings: tuple[Finding, ...] = ()

    @classmethod
    def of(cls, name: str, chunks: tuple[SourceChunk, ...]) -> "SourcePart":
        part = cls(name)
        part.chunks = chunks
        return part
