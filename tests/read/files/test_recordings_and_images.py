"""Recordings and pictures as people save them."""

import wave
from datetime import datetime

import h5py
import imagecodecs
import numpy as np
import polars as pl
import pytest
from PIL import Image
from scipy.io import savemat, wavfile

from runout import InputError
from runout.data.roles import Roles
from runout.read.files import FileListing, levels_of, list_pictures, read_picture, read_signals
from runout.simulate.bearings import simulate_vibration
from runout.simulate.surfaces import simulate_surface

X = simulate_vibration("outer race", rate=8000, seconds=0.05)
TIME = np.arange(len(X)) / 8000


def _wav24(path):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 3, 8000, 0, "NONE", ""))
        file.writeframes((X * 2**31).astype("<i4").view("u1").reshape(-1, 4)[:, 1:].tobytes())


def _mat73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["rig/accel"], file["rig/fs"] = X[None], [[8000.0]]
        file["rig/note"] = np.arange(300, dtype="u2") % 7
        file["rig/note"].attrs["MATLAB_class"] = np.bytes_("char")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def _csv(columns, **options):
    return lambda path: pl.DataFrame(columns).write_csv(path, **options)


STAMPS = np.datetime64("2026-01-05T08:00") + (TIME * 1e6).round().astype("m8[us]")
FORMS = {
    "8.wav": lambda path: wavfile.write(path, 8000, (X * 128 + 128).round().astype("u1")),
    "16.wav": lambda path: wavfile.write(path, 8000, (X * 2**15).astype("i2")),
    "24.wav": _wav24,
    "float.wav": lambda path: wavfile.write(path, 8000, X.astype("f4")),
    "struct.mat": lambda path: savemat(path, {"rig": {"gs": X, "sr": 8000, "note": "spare"}}),
    "timed.mat": lambda path: savemat(path, {"t": TIME, "accel": X}),
    "new.mat": _mat73,
    "seconds.csv": _csv({"Time [s]": TIME.round(4), "accel": X, "label": 1}),
    "ms.csv": _csv({"time_ms": TIME * 1000, "accel": X}, separator=";", decimal_comma=True),
    "stamps.csv": _csv({"when": STAMPS, "sample": range(len(X)), "accel": X}),
    "bare.txt": _csv({"t": TIME, "accel": X}, separator="\t", include_header=False),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_recording(name, tmp_path):
    FORMS[name](tmp_path / name)
    (recording,) = read_signals(tmp_path / name)
    (values,) = recording.channels.values()
    assert recording.rate == pytest.approx(8000, rel=0.003)
    np.testing.assert_allclose(values, X, atol=0.005)


def test_clocks_and_record_numbers_are_no_part_of_the_channels(tmp_path):
    clock = {"h": 9, "min": 39, "s": 39 + (TIME > 0.03), "us": (TIME * 1e6 + 970_000) % 1e6}
    _csv(clock | {"a": X, "b": -X}, include_header=False)(tmp_path / "acc_1.csv")
    savemat(tmp_path / "b.mat", {"X105_DE_time": X, "X105_FE_time": X, "X105RPM": 1797})
    bare, numbered = read_signals(tmp_path)
    assert ([*bare.channels], bare.rate) == (["channel_5", "channel_6"], None)
    assert ([*numbered.channels], numbered.rpm) == (["DE_time", "FE_time"], 1797)


def test_one_table_may_hold_many_recordings():
    stacked = pl.DataFrame({"part_id": np.repeat(["a", "b"], len(X)), "accel": np.r_[X, 2 * X]})
    in_rows = pl.DataFrame(np.array([X, 2 * X])).with_columns(part_id=pl.Series(["a", "b"]))
    for table in (stacked, in_rows):
        first, second = read_signals(table)
        assert (first.name, second.name) == ("a", "b")
        np.testing.assert_allclose([*second.channels.values()], [2 * X])


def test_gaps_and_clipping_are_reported_and_damage_is_refused(tmp_path):
    gappy = np.where(np.arange(len(X)) == 50, np.nan, X)
    _csv({"t": TIME + (TIME > 0.02) + 0 * gappy, "accel": gappy})(tmp_path / "a.csv")
    wavfile.write(tmp_path / "b.wav", 8000, ((9 * X).clip(-1, 1) * 32767).astype("i2"))
    gaps, loud = read_signals(tmp_path)
    assert gaps.rate == 8000 and {"signal_gaps", "missing_samples"} <= {
        f.kind for f in gaps.findings
    }
    assert [finding.kind for finding in loud.findings] == ["clipped"]
    savemat(tmp_path / "c.mat", {"accel": X}, do_compression=True)
    for name in ("b.wav", "c.mat"):
        whole = (tmp_path / name).read_bytes()
        for size in (0, 3, 20, 40, 140):
            (tmp_path / name).write_bytes(whole[:size])
            with pytest.raises(InputError, match=name):
                read_signals(tmp_path / name)


def test_every_form_gives_the_same_picture(tmp_path):
    grey = simulate_surface("stain", 64)[0][:32]
    image, turned = Image.fromarray(grey), Image.Exif()
    turned[0x0112] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(
        tmp_path / "turned.jpg", exif=turned, quality=98
    )
    for name, mode in (("a.png", "RGBA"), ("b.bmp", "P"), ("c.tif", "CMYK"), ("d.png", "LA")):
        image.convert(mode).save(tmp_path / name)
    np.save(tmp_path / "e.npy", grey)
    (tmp_path / "labels.csv").write_text("a,b\n")
    listing = list_pictures([tmp_path])
    assert len(listing) == 6
    for item in listing.items:
        pixels = read_picture(item, "", 45, 8)
        np.testing.assert_allclose(pixels, np.dstack([grey / 255] * 3), atol=0.02)


def test_infrared_readings_share_one_scale(tmp_path):
    warm = (7000 + simulate_surface(size=32)[0].astype(int)).astype("u2")
    Image.fromarray(warm).save(tmp_path / "a.tif")
    Image.fromarray(warm + 20).save(tmp_path / "b.png")
    items = list_pictures([tmp_path]).items
    levels = levels_of(items, 32)
    cool, hot = (read_picture(item, "", 32, levels=levels) for item in items)
    np.testing.assert_allclose(hot - cool, 20 / (levels[1] - levels[0]), atol=1e-4)
    with pytest.raises(InputError, match="raw readings"):
        read_picture(items[0], "a.tif", 32)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.npy"])
def test_colour_of_16_bits_keeps_every_level(tmp_path, name):
    ramp = np.arange(4096, dtype="u2").reshape(64, 64)
    colours = np.dstack([ramp, ramp.T, ramp // 2])
    imagecodecs.imwrite(tmp_path / name, colours)
    items = list_pictures([tmp_path]).items
    low, high = levels = levels_of(items, 64)
    pixels = read_picture(items[0], name, 64, levels=levels)
    np.testing.assert_allclose(low + pixels * (high - low), colours, atol=0.01)


def test_the_cells_of_both_mat_formats_are_channels(tmp_path):
    cell = np.empty(2, dtype=object)
    cell[:] = X, -X
    savemat(tmp_path / "old.mat", {"data": cell, "extra": 2 * X})
    with h5py.File(tmp_path / "new.mat", "w", userblock_size=512) as file:
        file["#refs#/a"], file["#refs#/b"], file["extra"] = X[None], -X[None], 2 * X[None]
        data = file.create_dataset("data", (3, 1), h5py.ref_dtype)
        data[:, 0] = file["#refs#/a"].ref, file["#refs#/b"].ref, data.ref  # and itself
    with (tmp_path / "new.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    new, old = read_signals(tmp_path)
    assert list(new.channels) == ["data.1", "data.2", "extra"]
    np.testing.assert_equal(new.channels, old.channels)


def listing_of(paths):
    return FileListing("picture", tuple(paths), tuple(paths))


def test_without_a_table_paths_fill_the_roles():
    listing = listing_of(["b1/2004.02.12.10.32.39", "b2/acc_20040213T0800.csv"])
    table, _ = listing.table(Roles(id=("bearing",), time="at"), of_machines=True)
    stamps = [datetime(2004, 2, 12, 10, 32, 39), datetime(2004, 2, 13, 8)]
    assert table["bearing", "at"].rows() == list(zip(["b1", "b2"], stamps, strict=True))
    listing = listing_of([f"test/{kind}_{k}.jpg" for kind in ("rolled-in", "pit") for k in (1, 2)])
    table, _ = listing.table(Roles(target="class", split="part"))
    assert table["class"].to_list() == ["rolled-in"] * 2 + ["pit"] * 2
    assert set(table["part"]) == {"test"}
