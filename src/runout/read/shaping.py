"""The hook by which a study's selection reaches every table, whichever reader loads it."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar

from runout.data.roles import ReadOptions
from runout.read.load import load_all
from runout.read.raw import RawTable, ReadHints
from runout.read.sources.files import Source

Shaper = Callable[[list[RawTable], ReadOptions], list[RawTable]]
SHAPER: ContextVar[Shaper | None] = ContextVar("shaper", default=None)


def load_shaped(
    sources: Sequence[Source], options: ReadOptions, hints: ReadHints
) -> list[RawTable]:
    """The tables of the sources, with their derived columns and only their selected rows."""
    raws, shape = load_all(sources, options, hints), SHAPER.get()
    return shape(raws, options) if shape else raws
