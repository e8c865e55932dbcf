"""Clear alerts, merged so that one upset is counted once."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from runout.survey.control import ControlAlert


@dataclass
class Incident:
    """The strongest alert of an upset, and the alerts that only tell of it again."""

    lead: ControlAlert
    columns: list[str]  # that moved at the same time, the lead's first
    rarity: float  # of those columns, added up in squares since they repeat each other
    repeats: int = 0  # later or earlier alerts of these columns


def merge_alerts(alerts: Iterable[ControlAlert], target: str | None) -> list[Incident]:
    """The incidents: the target's first, then the rarest."""
    incidents: dict[tuple[str, str], list[Incident]] = {}
    homes: dict[tuple[str, str, str], Incident] = {}
    clear = (alert for alert in alerts if alert.clear)
    for alert in sorted(clear, key=lambda one: (one.column != target, -one.rarity, -one.strength)):
        chart = alert.file, alert.scope, alert.column
        peers = incidents.setdefault(chart[:2], [])
        if same := next((one for one in peers if _coincide(one.lead, alert)), None):
            if alert.column not in same.columns:
                same.columns.append(alert.column)
                same.rarity = math.hypot(same.rarity, alert.rarity)
            homes.setdefault(chart, same)
        elif chart in homes:
            homes[chart].repeats += 1
        else:
            homes[chart] = Incident(alert, [alert.column], alert.rarity)
            peers.append(homes[chart])
    return sorted(
        (one for peers in incidents.values() for one in peers),
        key=lambda one: (one.lead.column != target, -one.rarity),
    )


def _coincide(one: ControlAlert, other: ControlAlert) -> bool:
    """Whether they peak at the same point, or share half of the longer one's stretch."""
    (first, peak, last), (start, top, end) = one.places, other.places
    shared = min(last, end) - max(first, start) + 1
    return peak == top or 2 * shared > max(last - first, end - start)
