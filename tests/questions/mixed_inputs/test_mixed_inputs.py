"""Recordings as inputs of each question, and several kinds of input in one model."""

import numpy as np
import polars as pl
import pytest
from scipy.io import wavfile

import runout
from runout import InputError
from runout.simulate.bearings import GEOMETRY, simulate_vibration
from runout.simulate.polishing import simulate_polishing
from runout.simulate.surfaces import simulate_surface

pytestmark = [
    pytest.mark.xdist_group("mixed"),
    pytest.mark.filterwarnings("ignore::runout.pipeline.model.FindingWarning"),
]
MOTOR = {"sample_rate": 12_000, "bearing": GEOMETRY, "speed": 1800}


def hum(fault, seed, severity=1.0, seconds=0.25):
    return simulate_vibration(fault, severity, seconds=seconds, seed=seed)


@pytest.fixture(scope="module")
def polishing():
    line = simulate_polishing(300, unmapped=0.1)
    table = line.wafers.select("wafer", "outcome")
    given = {"traces": line.traces.drop("slurry_flow"), "maps": line.dies}
    return table, given, runout.quality(table, target="outcome", models="boosting", **given)


def test_a_trace_and_a_map_together_beat_either_alone(polishing):
    kinds = {row["inputs"]: row for row in polishing[2].summary["kinds"]}
    assert [*kinds] == ["traces", "maps", "all"]
    for kind in ("traces", "maps"):
        assert kinds[kind]["effect"] == "helps"
        assert kinds["all"]["gain"]["low"] > kinds[kind]["gain"]["high"]
    assert "What each kind adds" in polishing[2].to_html()


def test_a_unit_without_a_map_scores_the_same_whatever_its_batch_has(polishing, tmp_path):
    table, given, result = polishing
    result.model.save(tmp_path / "model.runout")
    model = runout.load(tmp_path)
    whole, mapless = model.score(table, **given), model.score(table, traces=given["traces"])
    lacks = ~table["wafer"].is_in(given["maps"]["wafer"].implode())
    assert whole["lacks"].is_not_null().to_list() == lacks.to_list() and lacks.any()
    np.testing.assert_allclose(*(each.filter(lacks)["probability"] for each in (whole, mapless)))


def test_pictures_and_recordings_join_a_table_and_each_gets_its_due(backbone):
    rng, names = np.random.default_rng(0), [f"M{k:03}" for k in range(70)]
    stained, worn = rng.random((2, 70)) < 0.25
    table = pl.DataFrame({"motor": names, "torque": rng.normal(size=70), "bad": stained | worn})
    pictures = {
        f"{name}_side": simulate_surface("stain" if stained[k] else None, 48, k)[0]
        for k, name in enumerate(names)
    }
    recordings = {name: hum("outer race" if worn[k] else None, k) for k, name in enumerate(names)}
    del recordings["M005"]
    given = {"images": pictures, "signals": recordings}
    options = {"backbone": backbone, "image_size": 48, "models": "ridge", **MOTOR}
    result = runout.quality(table, target="bad", **given, **options)
    effects = {row["inputs"]: row["effect"] for row in result.summary["kinds"]}
    assert effects["images"] == effects["signals"] == "helps" != effects["table"]
    assert result.summary["bearing_faults"] == {"outer race": np.delete(worn, 5).sum()}
    parts = result.model.explain(table, **given)
    np.testing.assert_allclose(parts.drop("motor", "output").sum_horizontal(), parts["output"])
    with pytest.raises(InputError, match="also needs 'torque'"):
        result.model.score(**given)


def test_recordings_that_only_bad_units_have_are_a_leak():
    table = pl.DataFrame({"unit": range(80), "bad": np.arange(80) < 20})
    recordings = {f"{k}": hum(None, k, seconds=0.05) for k in range(20)}
    with pytest.raises(InputError, match="only units of one outcome have a recording"):
        runout.quality(table, signals=recordings, target="bad", sample_rate=12_000)


def test_a_long_recording_is_watched_in_windows(tmp_path):
    wavfile.write(tmp_path / "normal.wav", 12_000, hum(None, 0, seconds=8))
    wavfile.write(tmp_path / "worn.wav", 12_000, hum("inner race", 0, 2, seconds=1))
    wavfile.write(tmp_path / "slow.wav", 8000, hum(None, 0))
    options = {"signals": tmp_path / "normal.wav", "bearing": GEOMETRY, "speed": 1800}
    with pytest.raises(InputError, match="--window"):
        runout.anomaly(**options)
    result = runout.anomaly(window="0.25s", check=tmp_path / "worn.wav", models="single", **options)
    assert result.summary["bearing_faults"] == {"inner race": 4}
    assert "Envelope spectrum" in result.to_html()
    scores = result.model.score(signals=tmp_path / "worn.wav")
    assert scores["window", "alarm", "bearing_fault"].row(-1) == ("0.75 to 1 s", 1, "inner race")
    with pytest.raises(InputError, match="needs at least 12,000 Hz"):
        result.model.score(signals=tmp_path / "slow.wav")


def test_remaining_life_follows_the_figures_of_recordings(tmp_path):
    def run(machine, life):
        wear = 4 * (np.arange(1, life + 1) / life) ** 2
        return {
            f"{machine}/acc_{k + 1}": hum("outer race", life + k, w, 0.1)
            for k, w in enumerate(wear)
        }

    recordings = run("a", 16) | run("b", 20) | run("c", 24) | run("d", 28)
    limit = {"indicator": "RMS", "fails_at": 0.25}
    result = runout.life(signals=recordings, id="bearing", sample_rate=12_000, **limit)
    assert result.summary["failures"] == 4 and len(result.tables["signals"]) == 88
    result.model.save(tmp_path / "model.runout")
    new = list(run("e", 22).items())
    early, late = (runout.load(tmp_path).score(signals=dict(new[:k])) for k in (10, 16))
    assert early["bearing"][0] == "e" and early["prediction"][0] > late["prediction"][0] + 2
