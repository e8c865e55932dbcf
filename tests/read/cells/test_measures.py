import pytest

from runout.read.cells.measures import unit_in_name


@pytest.mark.parametrize(
    ("name", "unit"),
    [("pressure_bar", "bar"), ("Force [kN]", "kN"), ("wait_s", "s"), ("vibration_mm_s", None)],
)
def test_a_name_gives_its_unit_but_not_half_of_a_rate(name, unit):
    assert unit_in_name(name) == unit
