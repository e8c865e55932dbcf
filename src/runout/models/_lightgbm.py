"""LightGBM, without the seconds that it spends on importing scikit-learn and pandas.

Both are optional to it, and we train on arrays. Whoever imports it later gets a complete copy.
"""

import sys
import threading

_OPTIONAL = ("sklearn", "pandas")


class _Refusal:
    """An import hook. Other threads can import as usual meanwhile."""

    thread = threading.get_ident()

    def find_spec(self, name: str, *_: object) -> None:
        if name in _OPTIONAL and threading.get_ident() == self.thread:
            raise ModuleNotFoundError(name, name=name)


_before, _hook = set(sys.modules), _Refusal()
sys.meta_path = [_hook, *sys.meta_path]
try:
    from lightgbm import Dataset, train
finally:
    sys.meta_path = [each for each in sys.meta_path if each is not _hook]
    for _name in set(sys.modules) - _before:
        if _name.partition(".")[0] == "lightgbm":
            del sys.modules[_name]

__all__ = ["Dataset", "train"]
