"""How many alarms come, how many of them were true, and which are a nuisance."""

import json
import re
import sqlite3
from collections import Counter
from datetime import datetime, timedelta
from typing import Any

from runout.live._actions import ALARM
from runout.pipeline.new_normal import FALSE_ALARM, JUDGEMENTS

_PERIOD, _DAY = timedelta(days=30), timedelta(days=1)
_MOST_NUISANCES = 5
_AFTER_A_NAME = re.compile(r" = | is | was | \(|: ")


def alarm_review(
    database: sqlite3.Connection, since: str | None, latest: str | None, clock: str
) -> dict[str, Any] | None:
    """Of the 30 days up to ``latest``, by the column ``clock``. ``since``: when watching began."""
    if not latest:
        return None
    first = database.execute(f"SELECT min({clock}) FROM alerts WHERE kind = ?", [ALARM]).fetchone()
    end, *known = (_as_written(each) for each in (latest, since, *first) if each)
    start = max(min([end, *known]), end - _PERIOD)
    alarms = database.execute(
        f"SELECT {clock}, machine, reasons, judgement FROM worked_alerts "
        f"WHERE kind = ? AND {clock} >= ?",
        [ALARM, start.isoformat()],
    ).fetchall()
    days = Counter(time[:10] for time, *_ in alarms)
    dates = (start.date() + k * _DAY for k in range((end.date() - start.date()).days + 1))
    judgements = Counter(judgement for *_, judgement in alarms)
    false, unjudged = (
        Counter((name, _subject(reasons)) for _, name, reasons, own in alarms if own == judgement)
        for judgement in (FALSE_ALARM, None)
    )
    # One alarm that nobody has judged yet is no nuisance.
    worst = [key for key, count in (false + unjudged).most_common() if count > 1 or false[key]]
    return {
        "alarms": len(alarms),
        "days": (end - start) / _DAY,
        "per_day": len(alarms) / max((end - start) / _DAY, 1),
        "by_day": {str(date): days[str(date)] for date in dates},
        "judged": {judgement: judgements[judgement] for judgement in JUDGEMENTS},
        "nuisances": [
            {"machine": key[0], "input": key[1], "false": false[key], "unjudged": unjudged[key]}
            for key in worst[:_MOST_NUISANCES]
        ],
    }


def _as_written(time: str) -> datetime:
    return datetime.fromisoformat(time).replace(tzinfo=None)


def _subject(reasons: str) -> str:
    """The input that the first reason names."""
    return _AFTER_A_NAME.split((json.loads(reasons) or [""])[0])[0]
