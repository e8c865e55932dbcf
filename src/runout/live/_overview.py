"""The status of the fleet, read from the state file of a running watch."""

import json
import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from runout.live._alerts import ALARM, SILENT, alert_reasons
from runout.live._state import connect
from runout.pipeline.status import CHECK_DATA, STATUS

_MOST_MACHINES, _MOST_ALERTS = 300, 100
_ALERT = ("id", "kind", "machine", "input", "time", "logged_at", "closed_at", "text")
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


def fleet_overview(path: Path, search: str = "") -> dict[str, Any]:
    """The most urgent machines whose names contain ``search``, the latest alerts, and counts."""
    with closing(connect(path)) as database:
        database.row_factory = sqlite3.Row
        database.execute("BEGIN")
        settings = {
            row[0]: json.loads(row[1]) for row in database.execute("SELECT * FROM settings")
        }
        query = "SELECT machine, kind FROM alerts WHERE closed_at IS NULL AND machine IS NOT NULL"
        order = f"ORDER BY kind = '{SILENT}', kind = '{ALARM}'"  # of a machine's, the last counts
        states = dict(map(tuple, database.execute(f"{query} {order}")))
        about, rows = settings["about"], database.execute("SELECT name, facts FROM machines")
        machines = [_machine(name, json.loads(facts), states, about) for name, facts in rows]
        alerts = query_alerts(
            database, "ORDER BY closed_at IS NULL DESC, number DESC LIMIT ?", [_MOST_ALERTS]
        )
        query = "SELECT place, cause FROM refused ORDER BY rowid DESC LIMIT 1"
        refused = next(map(dict, database.execute(query)), None)
        undelivered = list(map(dict, database.execute(_UNDELIVERED)))
    sign, rank = (
        1 if about["falls_with_risk"] else -1,
        {ALARM: 0, SILENT: 1, CHECK_DATA: 2, "normal": 3},
    )
    found = [machine for machine in machines if search.casefold() in machine["name"].casefold()]
    found.sort(
        key=lambda m: (rank.get(m["state"], 4), m["value"] is None, sign * (m["value"] or 0))
    )
    return {
        **about,
        "counts": settings.get("counts", {}),
        "states": {state: sum(m["state"] == state for m in machines) for state in rank},
        "total": len(machines),
        "found": len(found),
        "machines": found[:_MOST_MACHINES],
        "alerts": alerts,
        "notes": list(settings.get("notes", {}).values()),
        "trouble": settings.get("trouble"),
        "refused": refused,
        "undelivered": undelivered,
    }


def _machine(name: str, facts: dict, states: dict[str, str], about: dict) -> dict[str, Any]:
    scores = facts["scores"]
    action = scores.get("action")
    return {
        "name": name,
        "state": action if action in about["ended"] else states.get(name, "normal"),
        "value": scores.get(about["headline"]),
        "scores": {key: cell for key, cell in scores.items() if not key.startswith("reason_")},
        "reasons": [scores[STATUS]] if action == CHECK_DATA else alert_reasons(scores),
        "trail": facts["trail"],
        "seconds_since_heard": facts["heard"] and time.time() - facts["heard"],
    }
