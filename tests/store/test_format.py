"""Tags and fields of saved types change only through a migration."""

import re
import subprocess
import sys
from dataclasses import dataclass, fields
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from locations import SAVED

import runout
from runout.data.tags import CLASSES, saved
from runout.store import _format1, migrations
from runout.store._migration import Migration, Node
from runout.store.archive import Archive, fingerprint_of, write_archive
from runout.store.migrations import FORMAT_VERSION, MIGRATIONS

SOURCE = Path(runout.__file__).parent
MODELS = sorted(SAVED.glob("**/*.runout"))


@pytest.fixture(scope="module")
def current():
    """The fields of every tagged class of the package."""
    for path in SOURCE.rglob("*.py"):
        if re.search(r"^@saved\(", path.read_text("utf-8"), re.MULTILINE):
            import_module(".".join(path.relative_to(SOURCE.parent).with_suffix("").parts))
    own = {tag: cls for tag, cls in CLASSES.items() if cls.__module__.startswith("runout.")}
    return {tag: {field.name for field in fields(cls)} for tag, cls in own.items()}


def locked(version):
    """The types of a format's lock, as the later migrations leave them."""
    lines = map(str.split, (SAVED / "formats" / f"{version}.txt").read_text().splitlines())
    types = [(tag, set(names)) for tag, *names in lines]
    if version == 1:
        dict(types)["study.model"].add("fingerprint")  # comes with the tags
    for migration in MIGRATIONS[version - 1 :]:
        types = [migrated(migration, *each) for each in types]
        types = [(tag, names) for tag, names in types if tag not in migration.retired]
    return types


def migrated(migration, tag, names):
    renamed = migration.renamed.get(tag, {})
    assert renamed.keys() <= names, f"{tag} lacks a field that is renamed"
    names = {renamed.get(name, name) for name in names}
    for step in migration.reshaped.get(tag, ()):
        assert set(step.drops) <= names, f"{tag} lacks a field that is dropped"
        tag, names = step.becomes or tag, names - set(step.drops) | set(step.adds)
    return tag, names


def nodes_in(value):
    if isinstance(value, Node):
        yield value
        value = tuple(value.fields.values())
    for item in value if isinstance(value, tuple) else ():
        yield from nodes_in(item)


def test_the_locks_lead_through_the_migrations_to_the_current_classes(current):
    types = [each for version in range(1, FORMAT_VERSION + 1) for each in locked(version)]
    changed = {tag: names ^ current.get(tag, set()) for tag, names in types}
    assert not {tag for tag, _ in types} - current.keys(), "a tag is gone without a migration"
    assert not {tag: names for tag, names in changed.items() if names}, "no migration does this"
    assert not current.keys() - changed.keys(), f"add it to saved/formats/{FORMAT_VERSION}.txt"


def test_every_type_of_the_first_format_is_in_a_saved_file(monkeypatch):
    monkeypatch.setattr(migrations, "MIGRATIONS", ())
    held = {node.tag for path in MODELS for node in nodes_in(Archive(path).nodes())}
    as_dicts = {tag for own in _format1.DICTS.values() for tag in own.values()}
    lines = (SAVED / "formats" / "1.txt").read_text().splitlines()
    assert not {line.split()[0] for line in lines} - held - as_dicts


def test_migrated_files_have_exactly_the_current_fields(current):
    for path in MODELS:
        for node in nodes_in(Archive(path).nodes()):
            assert node.fields.keys() == current[node.tag], (path, node.tag)


@pytest.mark.parametrize("question", sorted({Archive(path).question for path in MODELS}))
def test_importing_a_questions_model_registers_all_that_its_files_hold(question):
    archives = [archive for archive in map(Archive, MODELS) if archive.question == question]
    held = {node.tag for archive in archives for node in nodes_in(archive.nodes())}
    module = "models._estimators" if question == "estimator" else f"questions.{question}.model"
    code = (
        f"import runout.{module}; runout.load; from runout.data import tags; print(*tags.CLASSES)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not held - set(done.stdout.split())


@saved("example.gauge")
@dataclass(frozen=True)
class Gauge:
    low: np.ndarray
    high: np.ndarray


def test_a_class_from_outside_is_saved_by_its_own_tag_which_no_subclass_inherits(tmp_path):
    write_archive(tmp_path / "m", "example", Gauge(np.zeros(2), np.ones(2)))
    assert Archive(tmp_path / "m").restore(Gauge).high.tolist() == [1, 1]
    subclass = type("Dial", (Gauge,), {})
    with pytest.raises(TypeError, match="Dial cannot be saved"):
        write_archive(tmp_path / "m", "example", subclass(np.zeros(2), np.ones(2)))
    with pytest.raises(ValueError, match=r"belongs to .*Gauge"):
        saved("example.gauge")(subclass)
    with pytest.raises(ValueError, match=r"area\.thing"):
        saved("Dial")


def test_a_fingerprint_follows_the_arrays_but_not_their_order():
    first, second = np.zeros(2), np.ones(2)
    assert fingerprint_of(Gauge(first, second)) == fingerprint_of(Gauge(second, first))
    assert fingerprint_of(Gauge(first, second)) != fingerprint_of(Gauge(first, first))


def test_a_migration_renames_then_reshapes_and_starts_with_the_children():
    migration = Migration({}, {"a.child": {"x": "size"}}, ())
    migration.reshape("a.child", adds=["area"], drops=["size"], becomes="a.square")(
        lambda old: {"area": old["size"] ** 2}
    )
    migration.reshape("a.parent", adds=["total"])(
        lambda old: {"total": sum(child.fields["area"] for child in old["each"])}
    )
    tree = migration.apply(Node("a.parent", {"each": (Node("a.child", {"x": 3}),)}))
    assert tree == Node("a.parent", {"each": (Node("a.square", {"area": 9}),), "total": 9})


def test_a_migration_reaches_the_types_that_are_held_as_plain_dicts(monkeypatch):
    renamed = {"schema.roles": {"along": "axis"}, "read.column_type": {"kind": "type"}}
    monkeypatch.setattr(migrations, "MIGRATIONS", (Migration(_format1.DICTS, renamed, ()),))
    state = Archive(SAVED / "quality" / "model.runout").nodes().fields["state"]
    reading = state.fields["reading"]
    assert reading["roles"]["axis"] == "time_s"
    assert reading["traces"][0]["form"]["types"]["time_s"]["type"] == "number"
