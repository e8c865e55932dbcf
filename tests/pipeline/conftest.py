import os
import sys

import pytest

from runout.pipeline import registry


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Install a plug-in, given its files. Its module is ``plug_NAME``."""

    def forget():
        registry._entry_points.cache_clear()
        registry._plug_in.cache_clear()

    def install(name, files):
        files |= {
            f"plug_{name}-1.dist-info/METADATA": f"Name: plug_{name}\nVersion: 1\n",
            f"plug_{name}-1.dist-info/entry_points.txt": f"[runout.questions]\n{name}=plug_{name}",
        }
        for file, text in files.items():
            (tmp_path / name / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name / file).write_text(text)
        monkeypatch.syspath_prepend(tmp_path / name)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path / name), prepend=os.pathsep)
        forget()

    yield install
    forget()
    for name in [name for name in sys.modules if name.startswith("plug_")]:
        del sys.modules[name]
