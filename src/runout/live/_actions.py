"""What people do about alerts. Each action is a row that is never changed; the latest counts."""

import json
import sqlite3
from collections import defaultdict
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import polars as pl

from runout.data.errors import InputError, listed
from runout.live._state import connect, transaction, utc_timestamp
from runout.pipeline.new_normal import FALSE_ALARM, JUDGEMENTS, NEW_NORMAL, TRUE_FAULT

ALARM = "alarm"
ACTIONS = ("acknowledge", "shelve", "unshelve", "comment", *JUDGEMENTS, "reopen")
_LONGEST_SHELVING = timedelta(days=366)
_LONGEST_TEXT, _LONGEST_NAME = 2000, 100
# These only add to a state of format 1. `last_seen` is the alert's at the time of the action.
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS actions (
    number INTEGER PRIMARY KEY, alert INTEGER REFERENCES alerts, acted_at TEXT, action TEXT,
    person TEXT, until TEXT, comment TEXT, last_seen REAL
);
CREATE INDEX IF NOT EXISTS actions_by_alert ON actions (alert);
CREATE TABLE IF NOT EXISTS trends (
    alert INTEGER PRIMARY KEY, latest_text TEXT, latest_reasons TEXT, names TEXT, points BLOB
);
CREATE TABLE IF NOT EXISTS normals (action INTEGER PRIMARY KEY, model TEXT, facts TEXT);
CREATE TABLE IF NOT EXISTS withheld (alert INTEGER PRIMARY KEY);
CREATE TEMP VIEW IF NOT EXISTS shelves AS SELECT * FROM (
    SELECT kind AS shelved_kind, coalesce(machine, input) AS subject, until, max(actions.number)
    FROM actions CROSS JOIN alerts ON alert = alerts.number
    WHERE action IN ('shelve', 'unshelve') GROUP BY 1, 2
) WHERE julianday(until) > julianday('now');
CREATE TEMP VIEW IF NOT EXISTS worked_alerts AS SELECT alerts.*,
    judged.number AS judging, nullif(judged.action, 'reopen') AS judgement,
    iif(judged.action = 'reopen', NULL, judged.acted_at) AS judged_at,
    (SELECT min(acted_at) FROM actions WHERE alert = alerts.number AND action = 'acknowledge')
        AS acknowledged_at,
    iif(closed_at IS NULL, shelves.until, NULL) AS shelved_until
FROM alerts LEFT JOIN shelves ON shelved_kind = kind AND subject = coalesce(machine, input)
LEFT JOIN actions AS judged ON judged.number = (
    SELECT max(number) FROM actions
    WHERE alert = alerts.number AND action IN {(*JUDGEMENTS, "reopen")}
);
"""
_LATER = "SELECT 1 FROM alerts WHERE closed_at IS NULL AND kind = ? AND machine = ? AND number > ?"
_COLUMNS = (
    *("machine", "start", "end", "judgement", "judged_at", "comments"),
    *("kind", "input", "text", "reasons", "logged_at", "acknowledged_at", "closed_at", "id"),
)


def add_tables(database: sqlite3.Connection) -> None:
    database.executescript(_SCHEMA)


def reader(path: str | Path) -> closing[sqlite3.Connection]:
    """A connection beside that of the watch, whose rows have names."""
    if not Path(path).is_file():
        raise InputError(f"There is no state of a watch at '{path}'.")
    database = connect(Path(path))
    database.row_factory = sqlite3.Row
    add_tables(database)
    return closing(database)


def find_alert(database: sqlite3.Connection, alert_id: str) -> sqlite3.Row:
    row = database.execute("SELECT * FROM worked_alerts WHERE id = ?", [alert_id]).fetchone()
    if row is None:
        raise InputError("This watch has no alert with that id.")
    return row


def act_on_alert(
    state: str | Path,
    alert_id: str,
    action: str,
    *,
    comment: str = "",
    person: str = "",
    until: datetime | None = None,
) -> None:
    """Record one of ``ACTIONS`` in a state file. A running watch takes it up at once.

    Parameters
    ----------
    state : str or Path
        The state file of the watch.
    alert_id, action : str
        The alert's ``id``, and what is done about it, such as ``"true fault"``.
    comment, person : str
        They are kept with the action.
    until : datetime, optional
        For ``"shelve"``: when that ends, with a time zone.

    Returns
    -------
    None
    """
    comment, person, now = comment.strip(), person.strip(), datetime.now(UTC)
    if action not in ACTIONS:
        raise InputError(f"The action must be one of {listed(ACTIONS, len(ACTIONS))}.")
    if action == "comment" and not comment:
        raise InputError("Write the comment first.")
    if len(comment) > _LONGEST_TEXT or len(person) > _LONGEST_NAME:
        raise InputError(
            f"A comment may have {_LONGEST_TEXT:,} characters, and a name {_LONGEST_NAME}."
        )
    end = None
    if action == "shelve":
        if not (until and until.tzinfo and now < until <= now + _LONGEST_SHELVING):
            raise InputError("Shelve until a time within the next year, with its UTC offset.")
        end = until.astimezone(UTC).isoformat(timespec="seconds")
    with reader(state) as database, transaction(database):
        alert = find_alert(database, alert_id)
        if action in JUDGEMENTS and alert["kind"] != ALARM:
            raise InputError("Only an alarm is judged. Acknowledge or shelve this alert.")
        about = [ALARM, alert["machine"], alert["number"]]
        if action == NEW_NORMAL and database.execute(_LATER, about).fetchone():
            raise InputError(
                "This machine has a later alarm open, which would be learned as normal too. "
                "Judge that one."
            )
        if action == alert["judgement"]:  # pressed twice, or on two pages: do not learn again
            if not comment:
                return
            action = "comment"
        row = [alert["number"], utc_timestamp(), action, person, end, comment, alert["last_seen"]]
        database.execute("INSERT INTO actions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", row)


def time_like(example: Any, along: float) -> Any:
    """A place on the fleet's axis, written as the time ``example`` is."""
    if not isinstance(example, str):
        return int(along) if along % 1 == 0 else along
    zone = datetime.fromisoformat(example).tzinfo
    return datetime.fromtimestamp(along, zone or UTC).replace(tzinfo=zone).isoformat()


def _end(start: Any, last_seen: float) -> Any:
    """The first release left ``last_seen`` at 0 where an episode ended within one batch."""
    return time_like(start, last_seen) if last_seen else start


def alert_table(state: str | Path) -> pl.DataFrame:
    """Every alert of a state file with its judgement and comments, as ``runout refit`` reads it.

    Parameters
    ----------
    state : str or Path
        The state file of the watch.

    Returns
    -------
    polars.DataFrame
        ``start`` and ``end`` are the first and last reading in alarm, and other kinds have none.
    """
    with reader(state) as database:
        database.execute("BEGIN")
        actions = defaultdict(list)
        for action in database.execute("SELECT * FROM actions ORDER BY number"):
            actions[action["alert"]].append(action)
        alerts = database.execute("SELECT * FROM worked_alerts ORDER BY number")
        rows = [row for alert in alerts for row in _exported(alert, actions[alert["number"]])]
    columns = {
        name: [None if row.get(name) in (None, "") else str(row[name]) for row in rows]
        for name in _COLUMNS
    }
    return pl.DataFrame(columns, dict.fromkeys(columns, pl.String))


def _exported(alert: sqlite3.Row, actions: list[sqlite3.Row]) -> list[dict[str, Any]]:
    row = dict(alert) | {"reasons": "; ".join(json.loads(alert["reasons"]))}
    comments = (
        f"{each['comment']} [{', '.join(filter(None, (each['person'], each['acted_at'])))}]"
        for each in actions
        if each["comment"]
    )
    row["comments"] = " ".join(" | ".join(comments).split())  # on one line
    if alert["kind"] != ALARM:
        return [row]
    row |= {"start": alert["time"], "end": _end(alert["time"], alert["last_seen"])}
    judged = [each for each in actions if each["action"] in (*JUDGEMENTS, "reopen")]
    if alert["judgement"] == FALSE_ALARM:  # nobody has seen the readings that came afterwards
        row["end"] = _end(alert["time"], judged[-1]["last_seen"])
    if [each["action"] for each in judged[-2:]] == [TRUE_FAULT, NEW_NORMAL]:
        # It was repaired in between, and the fault must not be learned as normal.
        fault = {"judgement": TRUE_FAULT, "judged_at": judged[-2]["acted_at"]}
        return [row | fault, row | {"start": row["end"]}]
    return [row]
