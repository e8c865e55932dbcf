import json
import shutil

import numpy as np
import polars as pl
import pytest
from PIL import Image
from polars.testing import assert_frame_equal
from tiny_backbones import write_backbone

import runout
from runout import InputError
from runout.simulate.surfaces import simulate_surface
from runout.vision import PatchBank, greedy_coreset, open_backbone

pytestmark = pytest.mark.xdist_group("mixed")

# From transformers 5.27's AutoModel on the same folders and pixels: the class token, or the root
# of the last stage's mean.
RECORDED = {
    "resnet": (48, [1.8814, 0.8121, 1.4561, 1.3365, 0.6120]),
    "vit": (0, [-0.0386, 1.7099, -1.6736, -0.5065, -1.8344]),
    "dinov2": (0, [-0.0635, 1.7794, -1.4599, -0.5062, -1.8250]),
}


def surface(flaw, seed):
    return simulate_surface(flaw, 64, seed)[0]


def rusty(seed):
    """A flaw that even random weights see, and where it is."""
    grey, (x, y) = simulate_surface(None, 64, seed)
    picture, (left, top) = np.dstack([grey] * 3), (round(64 * x) - 6, round(64 * y) - 6)
    picture[top : top + 12, left : left + 12] = (220, 60, 0)
    return picture, (x, y)


@pytest.mark.parametrize("family", RECORDED)
def test_backbones_compute_what_transformers_does(family, tmp_path):
    network = open_backbone(str(write_backbone(tmp_path, family)))
    pixels, (start, expected) = np.random.default_rng(1).random((48, 64, 3)), RECORDED[family]
    np.testing.assert_allclose(network.embedding(pixels)[start : start + 5], expected, atol=2e-3)
    assert network.for_patches().patches(pixels).shape[:2] == (6, 8)


def test_only_safetensors_of_known_networks_are_opened(tmp_path):
    folder = write_backbone(tmp_path / "net")
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(InputError, match=r"no model\.safetensors"):
        open_backbone(str(folder))
    (folder / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(InputError, match="damaged"):
        open_backbone(str(folder))
    (folder / "config.json").write_text(json.dumps({"model_type": "bert"}))
    with pytest.raises(InputError, match="is a 'bert'"):
        open_backbone(str(folder))
    with pytest.raises(InputError, match="neither a folder"):
        open_backbone(str(tmp_path / "absent"))


def test_the_bank_finds_the_nearest_patch_and_keeps_rare_ones():
    rng = np.random.default_rng(0)
    parts, patches = (
        rng.normal(size=(3, 50, 6)).astype("f4"),
        rng.normal(size=(4, 5, 6)).astype("f4"),
    )
    brute = np.linalg.norm(patches[:, :, None] - np.vstack(parts[1:]), axis=3).min(axis=2)
    np.testing.assert_allclose(PatchBank(tuple(parts)).distances(patches, 0), brute, atol=1e-4)
    patches[2, 3] = 50
    assert greedy_coreset([patches], 2, 0).max() == 50


@pytest.fixture(scope="module")
def sorted_pictures(tmp_path_factory):
    """Folders by class, and a model whose backbone has since been deleted."""
    root = tmp_path_factory.mktemp("sorted")
    for seed in range(48):
        flaw = "stain" if seed % 3 == 0 else None
        (folder := root / "pictures" / (flaw or "good")).mkdir(parents=True, exist_ok=True)
        Image.fromarray(surface(flaw, seed)).save(folder / f"{seed}.png")
    (root / "pictures/good/cut.png").write_bytes((folder / "47.png").read_bytes()[:200])
    shutil.copy(root / "pictures/stain/0.png", root / "pictures/stain/again.png")
    options = {"backbone": write_backbone(root / "net"), "image_size": 64, "models": "ridge"}
    result = runout.quality(images=root / "pictures", target="kind", **options)
    result.save(root / "out")
    shutil.rmtree(root / "net")
    return root, result


def test_pictures_in_folders_are_classified(sorted_pictures):
    _, result = sorted_pictures
    assert result.verdict == "useful" and result.metrics["auc"]["value"] > 0.9
    assert any(f.kind == "unreadable_files" and "cut.png" in f.message for f in result.findings)
    rows = {row["file"]: row for row in result.predictions.iter_rows(named=True)}
    assert rows["good/cut.png"]["lacks"] == "picture"
    assert rows["stain/0.png"]["fold"] == rows["stain/again.png"]["fold"]
    assert "Clear pictures" in result.to_html()


def test_the_model_file_is_all_that_scoring_needs_in_any_batch(sorted_pictures):
    root, result = sorted_pictures
    whole = runout.load(root / "out").score(images=root / "pictures/stain")
    assert_frame_equal(whole, result.model.score(images=root / "pictures/stain"))
    alone = result.model.score(images={"3.png": surface("stain", 3)})
    assert_frame_equal(alone, whole.filter(pl.col("file") == "3.png"))
    with pytest.raises(InputError, match="trained with --images"):
        result.model.score(pl.DataFrame({"file": ["3.png"]}))


def test_anomalies_are_found_and_located_from_good_pictures_alone(tmp_path):
    backbone = write_backbone(tmp_path / "net", "dinov2")
    good = {f"good/{seed}": surface(None, seed) for seed in range(200, 350)}
    flawed = {f"rust/{seed}": rusty(seed) for seed in range(60, 70)}
    new = {name: picture for name, (picture, _) in flawed.items()}
    new |= {f"good/{seed}": surface(None, seed) for seed in range(70, 110)}
    options = {"backbone": backbone, "image_size": 64, "false_alarm_rate": 0.05}
    result = runout.anomaly(images=good, check=new, target="folder", **options)
    rows = result.predictions.filter(pl.col("part") == "new")
    assert rows["alarm"][:10].sum() >= 9 and rows["alarm"][10:].sum() <= 5
    misses = rows["oddest_x", "oddest_y"][:10].to_numpy() - [place for _, place in flawed.values()]
    assert np.median(np.hypot(*misses.T)) < 0.15
    assert "The oddest pictures" in result.to_html()
    result.model.save(tmp_path / "model.runout")
    scores = runout.load(tmp_path).score(images=new)
    np.testing.assert_allclose(scores["score"], rows["score"], rtol=1e-5)


def test_flaws_among_unlabelled_pictures_do_not_vouch_for_each_other(tmp_path):
    backbone = write_backbone(tmp_path, "dinov2")
    pictures = {
        f"{seed}": rusty(seed)[0] if seed < 8 else surface(None, seed) for seed in range(70)
    }
    result = runout.anomaly(images=pictures, unlabelled=True, backbone=backbone, image_size=64)
    found = result.predictions["anomaly"]
    assert found[:8].sum() == 8 and found[8:].mean() < 0.07
