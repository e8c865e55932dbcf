"""A check's remark on a column."""

from dataclasses import dataclass
from typing import Literal

Grade = Literal["good", "fair", "poor"]
GRADES: tuple[Grade, ...] = ("good", "fair", "poor")


@dataclass(frozen=True)
class Remark:
    """``kind`` is a stable key, and ``grade`` the best that the column can still get."""

    kind: str
    text: str
    grade: Grade = "fair"
