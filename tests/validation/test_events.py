import numpy as np

from runout.validation.events import count_events


def test_an_alarm_that_never_stops_is_a_false_alarm_in_every_window():
    day, machine = np.arange(100.0), np.zeros(100, int)
    bad, always = (day >= 45) & (day < 50), np.ones(100, bool)
    events = count_events(machine, day, bad, always)
    assert (events.caught, events.false_alarms) == (1, 9 + 10)
    assert count_events(machine, day, day == 49, always, horizon=10).false_alarms == 3 + 5
