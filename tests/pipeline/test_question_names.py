"""Shared code asks a question through its hooks, and knows none by name."""

import ast
from pathlib import Path

import pytest

import runout
from runout.pipeline.fitted import FittedModel
from runout.pipeline.registry import BUILT_IN

SOURCE = Path(runout.__file__).parent
EXEMPT = ("pipeline/registry.py", "pipeline/functions.py")
# Words that the workbench looks for in the names of users' files and columns.
SEARCH_WORDS = {
    "web/app/_suggest.py": {"_FILE_WORDS", "_TARGET_WORDS", "_LIFETIME_WORDS"},
}


def faults(code, word_lists=()):
    """Each question's name, import of a question, and use of a model's own fields."""
    tree = ast.parse(code)
    words = {
        word
        for node in tree.body
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) in word_lists
        for group in ast.walk(node)
        if isinstance(group, ast.Tuple)
        for word in group.elts
    }
    for node in ast.walk(tree):
        match node:
            case ast.Constant(value) if value in BUILT_IN and node not in words:
                yield ast.unparse(node)
            case ast.Import() | ast.ImportFrom() if "runout.questions" in ast.unparse(node):
                yield ast.unparse(node)
            case ast.Attribute(owner, name) if ast.unparse(owner).endswith("model.state"):
                if not hasattr(FittedModel, name):
                    yield ast.unparse(node)


@pytest.mark.parametrize("package", ["pipeline", "live", "web", "cli"])
def test_shared_code_knows_no_question_by_name(package):
    files = {file.relative_to(SOURCE).as_posix(): file for file in (SOURCE / package).rglob("*.py")}
    found = [
        (name, fault)
        for name, file in files.items()
        if name not in EXEMPT
        for fault in faults(file.read_text("utf-8"), SEARCH_WORDS.get(name, ()))
    ]
    assert files and not found


@pytest.mark.parametrize(
    "code",
    [
        "if model.question != 'life': pass",
        "BYTES = {'failure': 200}",
        "WORDS = {'failure': ('fail',)}",
        "from runout.questions.describe.spec import DescribeSpec",
        "result.model.state.intake",
    ],
)
def test_the_check_finds_each_kind_of_fault(code):
    assert len(list(faults(code, ["WORDS"]))) == 1
