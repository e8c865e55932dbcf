import numpy as np
import pytest
from locations import DATA
from scipy import signal, stats

from runout import InputError, signals
from runout.read.files import read_signals
from runout.signals import Bearing, diagnose
from runout.simulate.bearings import GEOMETRY, simulate_vibration

RATE, BEARING = 12_000, Bearing(*GEOMETRY)
TIME = np.arange(RATE) / RATE


def test_levels_and_spectrum_equal_scipys():
    x = simulate_vibration("outer race") + 9.81
    assert signals.rms(x) == pytest.approx(x.std())
    assert signals.kurtosis(x) == pytest.approx(stats.kurtosis(x, fisher=False))
    assert signals.crest_factor(np.sin(2 * np.pi * 50 * TIME)) == pytest.approx(2**0.5)
    theirs = signal.welch(x - x.mean(), RATE, nperseg=2048, detrend=False)
    np.testing.assert_allclose(signals.spectrum(x, RATE), theirs, rtol=1e-3)


def test_band_energies_find_each_tone_and_add_up():
    x = 2 * np.sin(2 * np.pi * 300 * TIME) + 0.1 * np.sin(2 * np.pi * 4000 * TIME)
    energies = signals.band_energies(x, RATE, [0, 1000, 3000, 6000])
    np.testing.assert_allclose(energies, [2, 0, 0.005], atol=1e-4)


def test_spectral_kurtosis_tells_tones_noise_and_impacts_apart():
    frequencies, values = signals.spectral_kurtosis(simulate_vibration("outer race", 3), RATE)
    tone, noise, ring = np.interp([690, 1500, 3360], frequencies, values)
    assert tone < -0.5 and abs(noise) < 0.4 and ring > 0.6


def test_the_envelope_spectrum_is_that_of_the_analytic_signal():
    x = (1 + 0.4 * np.cos(2 * np.pi * 90 * TIME)) * np.sin(2 * np.pi * 3000 * TIME)
    own = signals.envelope_spectrum(x, RATE, band=(2500, 3500))
    squared = np.abs(signal.hilbert(x)) ** 2
    theirs = 2 * np.abs(np.fft.rfft(squared / squared.mean())) / RATE
    assert own.frequencies[own.depths.argmax()] == 90
    np.testing.assert_allclose(own.depths[[90, 180]], theirs[[90, 180]], rtol=0.01)
    low, high = signals.envelope_spectrum(simulate_vibration("inner race", 2), RATE).band
    assert low < 3360 < high


def test_fault_frequencies_are_those_published_for_a_6205():
    orders = Bearing(9, 0.3126, 1.537).frequencies(60)
    np.testing.assert_allclose([*orders.values()], [3.5848, 5.4152, 4.7135, 0.39828], rtol=1e-4)


@pytest.mark.parametrize("fault", [None, "outer race", "inner race", "rolling element"])
def test_the_planted_fault_is_named_though_the_speed_is_not_exact(fault):
    for seed, rpm in enumerate(np.linspace(1775, 1825, 12)):
        x = simulate_vibration(fault, rpm=rpm, seed=seed)
        assert diagnose(x, RATE, BEARING, 1800).faults == ((fault,) if fault else ())


def test_a_rub_at_the_shafts_speed_is_no_bearing_fault():
    near = Bearing(8, 9.4, 39.04)  # its outer race strikes 3.04 times per turn
    rub = np.random.default_rng(0).normal(size=RATE) * (1 + 6 * (TIME * 30 % 1 < 0.05))
    assert diagnose(rub, RATE, near, 1800).faults == ()


@pytest.mark.parametrize("scale", [1e-9, 1e12])
def test_the_unit_changes_levels_and_nothing_else(scale):
    x = simulate_vibration("outer race")
    plain, scaled = (signals.signal_features(v, RATE, BEARING, 1800) for v in (x, (x + 3) * scale))
    for name, value in plain.items():
        shift = 20 * np.log10(scale) * name.endswith("Hz (dB)")
        factor = scale if name in ("RMS", "peak") else 1
        assert scaled[name] == pytest.approx(value * factor + shift, rel=1e-3), name


def test_a_faster_recording_brought_down_measures_alike():
    x = simulate_vibration("outer race")
    down = signals.downsample(signal.resample(x, 4 * RATE), 4 * RATE, RATE)
    np.testing.assert_allclose(down[100:-100], x[100:-100], atol=2e-3)


def test_silence_and_bad_input_have_defined_results():
    silent = signals.signal_features(np.full(500, 0.1), RATE, BEARING, 1800)
    assert silent["RMS"] == 0 and np.isnan(silent["outer race (dB)"])
    for bad, words in (([1.0, 2.0], "128 samples"), (np.r_[TIME, np.nan], "missing")):
        with pytest.raises(InputError, match=words):
            signals.rms(bad)
    with pytest.raises(InputError, match="pitch diameter"):
        Bearing(9, 39.04, 7.94)


@pytest.mark.skipif(not (DATA / "cwru-bearing").is_dir(), reason="set RUNOUT_DATA")
def test_the_faults_of_the_cwru_records_are_named():
    records = {each.name[:3]: each for each in read_signals(DATA / "cwru-bearing")}
    expected = {"105": ("inner race",), "130": ("outer race",), "97_": ()}
    for name, faults in expected.items():
        for rate in (12_000,) if faults else (12_000, 48_000):
            found = diagnose(records[name].channels["DE_time"], rate, BEARING, records[name].rpm)
            assert found.faults == faults
