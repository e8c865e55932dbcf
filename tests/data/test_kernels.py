"""Kernels where there is no place for numba's cache."""

import os
import subprocess
import sys

import pytest

MODULE = """
import os, pwd
from runout.data.kernels import kernel

def unknown(_):
    raise KeyError

pwd.getpwuid = unknown
os.access = lambda *_: False
print(kernel(lambda x: x + 1)(1), kernel(lambda x: x + 2)(1))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Every account has a profile folder.")
@pytest.mark.parametrize("home", [{"HOME": os.devnull}, {}], ids=["unwritable", "none"])
def test_without_a_cache_they_run_and_leave_no_file(tmp_path, home):
    (tmp_path / "module.py").write_text(MODULE)
    (tmp_path / "__pycache__").touch()  # unlike a permission, a file in the way also stops root
    own = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA_", "XDG_", "HOME"))}
    command = [sys.executable, tmp_path / "module.py"]
    done = subprocess.run(command, cwd=tmp_path, env=own | home, capture_output=True, text=True)
    assert done.stdout == "2 3\n", done.stderr
    assert done.stderr.count("NUMBA_CACHE_DIR") == 1
    assert {path.name for path in tmp_path.iterdir()} == {"module.py", "__pycache__"}
