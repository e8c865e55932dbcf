import copy
import pickle
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plants import command

from runout.data.address import Address, is_address


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.text("aZ09@/?#:&=% +'é", max_size=8), st.sampled_from(["db:5432", "[::1]", "a,b:1"]))
def test_any_escaped_password_is_kept_apart(middle, host):
    password = f"hun{middle}ter"
    for text in (
        f"postgresql://me:{quote(password, safe='')}@{host}/plant?table=t",
        f"postgres://me@{host}/plant?password={quote(password, safe='')}&table=t",
    ):
        address = Address(text)
        assert address == f"postgresql://me@{host}/plant?table=t"
        assert address.settings == {"password": password}


@pytest.mark.parametrize("password", ["p@ss", "a/b", "1234/x", "x?y#z", "a:b@c/d", "100%", "a b"])
def test_passwords_may_be_pasted_unescaped(password):
    address = Address(
        f"postgresql+psycopg://me:{password}@db/plant?query=SELECT 'a@b&c' LIKE '%41'"
    )
    assert address.settings == {"password": password}
    assert address.database == "postgresql://me@db/plant"
    assert address.query == "SELECT 'a@b&c' LIKE '%41'"


def test_a_copy_keeps_the_password_and_a_pickle_does_not():
    address = Address("postgresql://me:hunter2@db/plant?table=t")
    assert copy.deepcopy(address).settings == {"password": "hunter2"}
    assert b"hunter2" not in pickle.dumps(address)
    assert "hunter2" not in repr(address)


def test_files_are_not_addresses():
    assert is_address(Path("postgresql://db/plant")) and is_address("sqlite:///a.db")
    assert not any(map(is_address, ["a.csv", "C://a.csv", "data/run:1/a.csv", "-", None]))


@pytest.mark.parametrize(
    "words",
    [
        ["describe", "mysql://me:hunter2@nowhere/plant?table=t"],
        ["describe", "postgresql://me:hunter2@nowhere:port/plant?table=t"],
        ["describe", "postgresql:me:x/ host=nowhere password=hunter2"],
        ["describe", "a.csv", "--seed", "postgresql://me:hunter2@nowhere/plant"],
        ["describe", "a.csv", "--tabel=postgresql://me:hunter2@nowhere/plant"],
        ["describe", "a.csv", "--out", "postgresql://me:hunter2@nowhere/plant?table=t"],
        ["score", "postgresql://me:hunter2@nowhere/plant?table=t"],
        ["app", "--out", "postgresql://me:hunter2@nowhere/plant"],
        ["watch", "m", "--file", "a.csv", "--state", "postgresql://me:hunter2@nowhere/plant"],
        ["run", "postgresql://me:hunter2@nowhere/plant?table=t"],
    ],
)
def test_a_misplaced_address_is_refused_without_its_password(words, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    try:
        status = command(*words)
    except SystemExit as stop:
        status = stop.code
    printed = "".join(capsys.readouterr())
    assert status == 2 and printed and "hunter2" not in printed
    assert not list(tmp_path.iterdir())
