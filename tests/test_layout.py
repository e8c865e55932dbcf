"""Rules of the source's layout that the linters do not check."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import runout


def test_no_class_name_is_defined_twice():
    trees = (ast.parse(p.read_text("utf-8")) for p in Path(runout.__file__).parent.rglob("*.py"))
    names = Counter(n.name for tree in trees for n in tree.body if isinstance(n, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_no_files_import_each_other_in_a_cycle():
    """Imports inside functions count; those for type checking alone do not."""
    graph = grimp.build_graph("runout", exclude_type_checking_imports=True, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    TopologicalSorter(imports).prepare()  # raises CycleError, which names the files
