"""Takes up the judgement "new normal", and keeps what each machine has learned since."""

import json
import sqlite3
from collections.abc import Iterable

import numpy as np

from runout.data.errors import listed
from runout.live._state import WatchState
from runout.pipeline.model import Model
from runout.pipeline.new_normal import LEARNED_FROM, NEW_NORMAL, NewNormal
from runout.pipeline.stream import Follower
from runout.store.files import plain

# A new normal is measured from one model, and counts for another only if it is handed over.
_IN_FORCE = f"""
SELECT machine, judging, facts FROM worked_alerts LEFT JOIN normals ON judging = normals.action
WHERE worked_alerts.number IN (SELECT alert FROM actions WHERE action = '{NEW_NORMAL}')
AND judgement = '{NEW_NORMAL}'
AND (model IS NULL OR model = (SELECT value FROM settings WHERE name = 'model')) ORDER BY judging
"""


class NormalLog:
    """Call its methods inside a transaction."""

    def __init__(self, state: WatchState) -> None:
        self._database = state.database
        self._learning: dict[str, tuple[int, NewNormal]] = {}  # each with its action

    def take_up(self, follower: Follower) -> list[str]:
        """Give the follower each machine's latest. Return the machines that begin to learn."""
        if not follower.normal_shape:
            return []
        follower.normals, self._learning, begun = {}, {}, []
        for name, action, facts in self._database.execute(_IN_FORCE).fetchall():
            if facts:
                normal = NewNormal.from_dict(json.loads(facts))
            else:
                earlier = follower.normals.get(name)
                weights = earlier.weights if earlier else np.zeros(follower.normal_shape)
                normal = NewNormal.starting_from(weights)
                begun.append(name)
                self._write(action, normal, follower)
            follower.normals[name], self._learning[name] = normal, (action, normal)
        return begun

    def hand_over(self, model: Model, follower: Follower) -> list[str]:
        """Let the next model have those that are later than its data. Return what to tell."""
        learned = model.record and model.record.learned
        end = learned.ends.max() if learned and len(learned.ends) else -np.inf
        query = f"SELECT kept.*, last_seen FROM ({_IN_FORCE}) kept JOIN actions ON judging = number"
        rows = [row for row in self._database.execute(query) if row[2]]
        # A later new normal includes the shifts of an earlier one, which this model may know.
        known = {name for name, *_, seen in rows if seen < end}
        ended = set()
        for name, action, text, seen in rows:
            facts = json.loads(text)
            form = tuple(facts["sensors"]), np.shape(facts["weights"])
            if name not in known and form == (follower.reading.sensors, follower.normal_shape):
                statement = "UPDATE normals SET model = ? WHERE action = ?"
                self._database.execute(statement, [json.dumps(model.identity), action])
            elif seen >= end:
                ended.add(name)
        text = f"The new normal of {listed(sorted(ended))} does not fit the new model, and ends."
        return [text] * bool(ended)

    def save(self, machines: Iterable[str], follower: Follower) -> None:
        for name in self._learning.keys() & machines:
            action, normal = self._learning[name]
            self._write(action, normal, follower)
            if not normal.is_learning:
                del self._learning[name]

    def _write(self, action: int, normal: NewNormal, follower: Follower) -> None:
        facts = json.dumps(plain(normal) | {"sensors": follower.reading.sensors})
        statement = "REPLACE INTO normals SELECT ?, value, ? FROM settings WHERE name = 'model'"
        self._database.execute(statement, [action, facts])


def normals_in_force(database: sqlite3.Connection) -> dict[str, dict]:
    """By machine: the action, the share learned, and the mean shifts in its main mode."""
    found = {}
    for name, action, text in database.execute(_IN_FORCE):
        if text:
            normal = NewNormal.from_dict(facts := json.loads(text))
            counts = normal.grams[..., 0, 0]
            means = (normal.sums[..., 0] / counts.clip(1))[counts.max(axis=1).argmax()]
            shifts = dict(zip(facts["sensors"], means.tolist(), strict=True))
            learned = normal.seen / LEARNED_FROM
            found[name] = {"action": action, "learned": learned, "shifts": shifts}
    return found
