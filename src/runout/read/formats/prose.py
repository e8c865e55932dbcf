"""Detecting text that holds no table, such as a readme or a model file."""

import re
from collections import Counter

from runout.read.formats.header import HEAD_ROWS

_OTHER_FORMATS = re.compile(
    r"(?i:\A\s*(<(\?xml|html|!doctype|table)|%PDF))"
    r"|^network\b[^,;\n]*\s\{\s*$"  # a Bayesian network
    r"|\A# (?s:.*)\n(\n```|\n\| |- [^\W\d]|## .*\n\n[^\W\d]+ )"  # Markdown
    r"|^values\s*:\s*(reward|cost)\s*$",  # a decision process
    re.MULTILINE,
)
_TWO_WORDS = re.compile(r"[^\W\d]{2}\S* +\S|\S +[^\W\d]{2}")
_SENTENCE = re.compile(r"[^\W\d][.:]$|[^\W\d]: |^#+ |([^\W\d]+,? ){7}")
_SEPARATORS = ("\t", ";", ",", r"\|", r"\s{2,}", r"\s+")


def holds_no_table(head: str) -> bool:
    """Whether a file starts as another format does, or as sentences with no columns below them."""
    lines = [line.strip()[:2000] for line in head.split("\n", HEAD_ROWS)[:HEAD_ROWS]]
    if _OTHER_FORMATS.search("\n".join(lines)):
        return True
    lines = [line for line in lines if any(map(str.isalnum, line))]
    if len(lines) < 3 or _share(_TWO_WORDS, lines) < 0.7 or _share(_SENTENCE, lines) < 0.3:
        return False
    last = lines[len(lines) // 2 :][-20:]
    if _share(_TWO_WORDS, last) < 0.5:
        return False
    for separator in _SEPARATORS:
        counts = [len(re.findall(separator, re.sub(r'"[^"]*"', "", line))) for line in last]
        if max(Counter(filter(None, counts)).values(), default=0) > 0.6 * len(last):
            return False
    # A cell in quotes may hold sentences over several lines.
    return not (re.search(r"[\t;,|]", lines[0]) and re.search(r'[\t;,|]"', head))


def _share(pattern: re.Pattern[str], lines: list[str]) -> float:
    return sum(bool(pattern.search(line)) for line in lines) / len(lines)
