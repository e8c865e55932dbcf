"""The types that callers may give as inputs. Imports nothing heavy."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Protocol


class FrameLike(Protocol):
    """A polars or pandas frame. As a protocol, it needs no type stubs for pandas."""

    @property
    def columns(self) -> Any: ...


class ArrayInterface(Protocol):
    """A NumPy array."""

    @property
    def __array_interface__(self) -> Any: ...


Location = str | os.PathLike[str]
SourceLike = Location | FrameLike
ArraySourceLike = SourceLike | ArrayInterface | Mapping[str, Any]
DataLike = SourceLike | Sequence[SourceLike] | None
ArrayDataLike = ArraySourceLike | Sequence[ArraySourceLike] | None
