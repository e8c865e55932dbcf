"""The manual's examples run as they stand, and its links lead somewhere.

Blocks marked ``sh`` and ``python`` run in order. Commands elsewhere need a server, a download or a
plant's own files, and are only parsed. Each line of an ``output`` block must have been printed.
"""

import re
import shlex
from pathlib import Path

import pytest

from runout.cli import main
from runout.cli._parser import parse
from runout.pipeline.registry import QUESTIONS, module_of

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TESTED_ELSEWHERE = ("demo", "app", "serve")
NOT_RUN_HERE = ("images",)  # needs a download


def blocks(page):
    return re.findall(r"```(sh|python|output)\n(.*?)```", page.read_text(encoding="utf-8"), re.S)


def commands(text):
    lines = re.findall(r"^(?: {4}|\$ )?runout (.*)", text.replace("\\\n", " "), re.M)
    return [shlex.split(line, comments=True) for line in lines]


def pages(which):
    return pytest.mark.parametrize("page", which, ids=[page.stem for page in which])


@pages([page for page in PAGES[1:] if blocks(page) and page.stem not in NOT_RUN_HERE])
@pytest.mark.filterwarnings("ignore::runout.FindingWarning")
def test_examples_run(page, among_its_files, capsys):
    names, printed = {}, ""
    for language, text in blocks(page):
        if language == "python":
            exec(text, names)
        for words in commands(text) if language == "sh" else ():
            assert words[0] in TESTED_ELSEWHERE or main(words) == 0, shlex.join(words)
            printed = " ".join(capsys.readouterr().out.split())
        for line in text.splitlines() if language == "output" else ():
            assert " ".join(line.split()) in printed


def test_every_command_shown_is_accepted():
    shown = [words for page in PAGES for words in commands(page.read_text(encoding="utf-8"))]
    assert {words[0] for words in shown} > set(QUESTIONS)
    for options in map(parse, shown):
        if (question := options.pop("command")) in QUESTIONS:
            own = {name: value for name, value in options.items() if name not in ("out", "cluster")}
            module_of(question, "spec").SPEC.checked(own)


@pages(PAGES)
def test_links_and_pictures_exist(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], path
