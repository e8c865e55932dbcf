"""Units and traces of public data sets."""

from unit_views import train

from runout.schema.units import reread_units


def test_wafers(public_data):
    units, _ = train(
        [], [public_data / "wafer-multivariate/wafer.csv.gz"], target="label", split="split"
    )
    assert (units.count, (units.target == 1).sum(), (units.split == "train").sum()) == (
        1194,
        127,
        298,
    )
    assert (units.traces[0].lengths.min(), units.traces[0].lengths.max()) == (104, 198)


def test_polishing(public_data):
    folder = public_data / "phm2016-cmp"
    sources = [folder / "CMP-test-removalrate.csv"], [folder / "test.zip"]
    units, reading = train(*sources, target="AVG_REMOVAL_RATE", step="CHAMBER")
    assert (units.count, units.roles.id, units.roles.along) == (
        424,
        ("WAFER_ID", "STAGE"),
        "TIMESTAMP",
    )
    assert reread_units([], sources[1], reading).traces[0].lengths.sum() == 156_262


def test_spectra(public_data):
    units, _ = train(
        [], [public_data / "tecator/tecator.csv"], target="Fat", ignore=("Water", "Protein")
    )
    assert (units.count, units.facts.width, *units.traces[0].along[[0, 99]]) == (215, 0, 850, 1050)
