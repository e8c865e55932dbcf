"""The status of the fleet, read from the state file of a running watch."""

import json
import sqlite3
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from runout.live._actions import ALARM, find_alert, reader, time_like
from runout.live._alerts import SILENT, alert_reasons
from runout.live._normals import normals_in_force
from runout.live._review import alarm_review
from runout.live._state import utc_timestamp
from runout.live._trends import saved_trend
from runout.pipeline.new_normal import LEARNING
from runout.pipeline.status import CHECK_DATA, STATUS

_MOST_MACHINES, _MOST_ALERTS = 300, 100
_ALERT = ("id", "kind", "machine", "input", "time", "logged_at", "closed_at", "text")
_STATES = (ALARM, SILENT, CHECK_DATA, "normal")  # the most urgent first
_AS_JSON = ("reasons", "latest_reasons", "scores")
_WORKED = f"""
SELECT {", ".join(_ALERT)}, reasons, scores, judgement, judged_at, acknowledged_at, shelved_until,
    coalesce(latest_text, text) AS latest_text, coalesce(latest_reasons, reasons) AS latest_reasons,
    (SELECT count(*) FROM actions WHERE alert = worked_alerts.number AND comment != '') AS comments
FROM worked_alerts LEFT JOIN trends ON alert = number
"""
_IS_NEW = "coalesce(closed_at, judgement, acknowledged_at, shelved_until) IS NULL"
_BY_URGENCY = f"""
ORDER BY closed_at IS NOT NULL, machine IS NULL, NOT ({_IS_NEW}),
    coalesce(judgement, shelved_until) IS NOT NULL, number DESC
"""
_ALERT_COUNTS = f"""
SELECT count(*) AS found, count(*) - count(closed_at) AS open, count(shelved_until) AS shelved,
    count(*) FILTER (WHERE {_IS_NEW}) AS unacknowledged FROM worked_alerts
"""
# SQLite takes the text from the row that has the maximum.
_UNDELIVERED = """
SELECT destination, error, count(*) AS alerts, max(number) AS latest, text
FROM deliveries JOIN alerts ON alert = number WHERE delivered_at IS NULL
GROUP BY destination, error ORDER BY alerts DESC
"""


def query_alerts(database: sqlite3.Connection, clause: str, values: Sequence = ()) -> list[dict]:
    """The alerts that an SQL clause selects, in the form in which they are sent."""
    query = f"SELECT reasons, scores, {', '.join(_ALERT)} FROM alerts {clause}"
    return [
        dict(zip(_ALERT, rest, strict=True), reasons=json.loads(reasons), scores=json.loads(scores))
        for reasons, scores, *rest in database.execute(query, values)
    ]


def fleet_overview(path: Path, search: str = "", alerts: int = _MOST_ALERTS) -> dict[str, Any]:
    """The most urgent machines and alerts whose names contain ``search``, and counts."""
    search = search.casefold()
    with reader(path) as database:
        database.execute("BEGIN")
        settings = _settings(database)
        about, kinds = settings["about"], defaultdict(set)
        for name, kind in database.execute(
            "SELECT machine, kind FROM alerts WHERE closed_at IS NULL"
        ):
            kinds[name].add(kind)
        rows = database.execute("SELECT name, facts FROM machines")
        machines = [_machine(name, json.loads(facts), kinds[name], about) for name, facts in rows]
        database.create_function("is_found", 1, lambda name: search in name.casefold())
        where = "WHERE is_found(coalesce(machine, input))"
        listed = _worked_alerts(database, f"{where} {_BY_URGENCY} LIMIT ?", [alerts])
        alert_counts = dict(database.execute(f"{_ALERT_COUNTS} {where}").fetchone())
        clock, latest = "logged_at", utc_timestamp() if machines else None
        if about.get("is_dated"):
            clock, latest = "time", max((m["scores"].get("time", "") for m in machines), default="")
        review = alarm_review(database, settings.get("watched_since"), latest, clock)
        query = "SELECT place, cause FROM refused ORDER BY rowid DESC LIMIT 1"
        refused = next(map(dict, database.execute(query)), None)
        undelivered = list(map(dict, database.execute(_UNDELIVERED)))
    sign, rank = 1 if about["falls_with_risk"] else -1, {s: k for k, s in enumerate(_STATES)}
    found = [machine for machine in machines if search in machine["name"].casefold()]
    found.sort(
        key=lambda m: (rank.get(m["state"], 4), m["value"] is None, sign * (m["value"] or 0))
    )
    return {
        **about,
        "counts": settings.get("counts", {}),
        "states": {state: sum(state in m["states"] for m in machines) for state in _STATES},
        "total": len(machines),
        "found": len(found),
        "machines": found[:_MOST_MACHINES],
        "alerts": listed,
        "alert_counts": alert_counts,
        "review": review,
        "notes": list(settings.get("notes", {}).values()),
        "trouble": settings.get("trouble"),
        "refused": refused,
        "undelivered": undelivered,
    }


def alert_details(path: Path, alert_id: str) -> dict[str, Any]:
    """One alert with its trend, all that people did about it, and any new normal that it began."""
    with reader(path) as database:
        database.execute("BEGIN")
        row = find_alert(database, alert_id)
        times, curves = saved_trend(database, row["number"])
        query = "SELECT acted_at, action, person, until, comment FROM actions WHERE alert = ?"
        normal = normals_in_force(database).get(row["machine"], {})
        return _worked_alerts(database, "WHERE id = ?", [alert_id])[0] | {
            "times": times and [time_like(row["time"], time) for time in times],
            "charts": curves,
            "actions": list(map(dict, database.execute(query, [row["number"]]))),
            "new_normal": normal if normal and normal["action"] == row["judging"] else None,
        }


def _settings(database: sqlite3.Connection) -> dict[str, Any]:
    return {name: json.loads(text) for name, text in database.execute("SELECT * FROM settings")}


def _worked_alerts(database: sqlite3.Connection, clause: str, values: Sequence) -> list[dict]:
    """As they are sent, with their latest words and what has been done about them."""
    rows = list(map(dict, database.execute(f"{_WORKED} {clause}", values)))
    return [row | {name: json.loads(row[name]) for name in _AS_JSON} for row in rows]


def _machine(name: str, facts: dict, kinds: set[str], about: dict) -> dict[str, Any]:
    scores = facts["scores"]
    action = scores.get("action")
    calm = "learning" if scores.get("note") == LEARNING else "normal"
    states = [action] if action in about["ended"] else [s for s in _STATES if s in kinds] or [calm]
    return {
        "name": name,
        "state": states[0],
        "states": states,
        "value": scores.get(about["headline"]),
        "scores": {key: cell for key, cell in scores.items() if not key.startswith("reason_")},
        "reasons": [scores[STATUS]] if action == CHECK_DATA else alert_reasons(scores),
        "trail": facts["trail"],
        "seconds_since_heard": facts["heard"] and time.time() - facts["heard"],
    }
