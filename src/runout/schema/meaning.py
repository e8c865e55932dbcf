"""What an outcome's labels, and the name of its column, say in a plant's usual words."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from enum import IntEnum


class Meaning(IntEnum):
    """From worst to best."""

    BAD = 0
    UNKNOWN = 1
    GRADE = 2  # a grade that is sold, though there may be better ones
    TOP_GRADE = 3
    GOOD = 4


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_OPPOSITE = {Meaning.GOOD: Meaning.BAD, Meaning.BAD: Meaning.GOOD}
_YES = _set("1 true yes y t ja j oui si sim tak wahr vrai")
_NO = _set("0 -1 false no n f nein non nao nie falsch faux")
_NEGATIONS = _set(
    "no not non nicht kein keine ohne without free zero sans pas sin sem senza nao nie niet"
)
_PASS_OR_FAIL = _set("p pass passed f fail failed")
# These may stand between a negation and its word, as in "no visible defect".
_FILLERS = _set(
    "a any of from yet de d visible visual surface major significant obvious apparent known "
    "detectable sichtbarer sichtbaren"
)
_WORDS = {
    Meaning.GOOD: _set(
        "ok okay good pass passed passes passing accept accepted acceptable approved conform "
        "conforming conformant compliant normal healthy success successful released inspec "
        "intolerance withinspec withintolerance withinlimits "
        "gut gutteil bestanden inordnung fehlerfrei bon bonne conforme accepte bueno "
        "buena aprobado aceptado bom aprovado buono goed goedgekeurd dobry zgodny "
        "合格 良 良品 正常 합격 양품 정상 годен"
    ),
    Meaning.BAD: _set(
        "ng nok ko bad poor fail failed fails failing failure failures scrap scrapped reject "
        "rejected rejects rework reworked defect defects defective fault faults faulty error "
        "errors broken damaged nonconforming nonconform nonconformance nonconformity noncompliant "
        "flawed cracked destroyed worn unfit unsatisfactory outsidelimits outoflimits "
        "unacceptable unhealthy abnormal anomaly anomalous outlier alarm attack nogo nogood notok "
        "oos outofspec outoftolerance schlecht ausschuss nacharbeit fehler fehlerhaft defekt "
        "mauvais rebut defaut defectueux rejete echec malo mala rechazado rechazo defectuoso fallo "
        "falla ruim reprovado refugo defeito falha scarto difettoso afkeur afgekeurd fout zly "
        "niezgodny 不合格 不良 不良品 異常 异常 报废 불합격 불량 брак"
    ),
    Meaning.TOP_GRADE: _set("premium prime excellent superior best perfect"),
    Meaning.GRADE: _set("standard regular fair average better"),
}
# These say something only as a whole label: "io" is also part of "io_board".
_LABELS = {
    Meaning.GOOD: _set("io go none nothing clean nominal nopattern nopatterns"),
    Meaning.BAD: _set("nio nc"),
}
_NOT_KNOWN = _set(
    "na nan null tbd tba tbc unknown notknown pending inprogress wip untested nottested notrun "
    "uninspected notinspected unmeasured notmeasured notchecked unchecked notavailable "
    "notapplicable nodata noresult skipped unlabelled unlabeled unbekannt ausstehend ungepruft "
    "nichtgepruft inconnu enattente pendiente desconocido retest onhold "
    "inconclusive undetermined undecided notevaluated notassessed notdone"
)
# In a column's name these add nothing to a word such as "passed" or "defect".
_NEUTRAL = _set(
    "is has was flag result status label part unit found present detected occurred free yn"
)
_TESTS = _set("test check inspection qc qa quality eol final")
_WAITING = _set("pending awaiting")
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")  # such as #REF!
_FEWEST_GOOD = 0.1  # a rarer "n/a" among kinds of defect is a unit that was not classed
_COUNTS = _set("count counts cnt qty quantity total anzahl nombre")
_COUNTS_IF_FIRST = _set("n no nb nr num number")
_CODES = _set(
    "bin hbin sbin hardbin softbin class classes code type kind grade label category mode pattern "
    "result outcome state status cause reason id"
)
_YIELDS = _set("yield fpy rty ausbeute rendement rendimiento")
_STRENGTHS = _set("strength stress point load force")  # "yield strength" is no yield
_DIMENSIONS = _set("width length height diameter thickness")


def tokens(text: str) -> list[str]:
    """The words and numbers of a label or name, in lower case and without accents."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|(?<=[a-z]{2})(?=[A-Z])", " ", text)
    bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", spaced))
    return re.findall(r"[^\W\d_]+|\d+", unicodedata.normalize("NFC", bare).casefold())


def is_negated(words: list[str]) -> bool:
    """Whether a phrase has a word such as "not". A last "no" stands for "number"."""
    return bool(_NEGATIONS.intersection(words[:-1])) or words[-1:] == ["free"]


def meaning_of(text: str) -> Meaning:
    """Of a label such as "No Failure" or a name such as "is_ok"; "pass_fail" says neither."""
    words = tokens(text)
    for meaning, known in _WORDS.items():
        if "".join(words) in known | _LABELS.get(meaning, frozenset()):
            return meaning
    found = [meaning for meaning, known in _WORDS.items() if known.intersection(words)]
    if len(found) != 1:
        return Meaning.UNKNOWN
    known = _WORDS[found[0]]
    # In "FAIL: no signal" the negation is of another word. In "no_load_failure" it may be.
    clauses = (tokens(clause) for clause in re.split(r"[:;,()]| - ", text))
    clause = next((own for own in clauses if known.intersection(own)), words)
    words = [word for word in clause if word not in _FILLERS]
    place = next(k for k, word in enumerate(words) if word in known)
    before, after = words[:place], words[place + 1 :]
    is_free = before == ["free"] or after[:1] == ["free"]  # but not "lead-free OK"
    if is_free or _NEGATIONS.intersection(before[-1:]) - {"free"}:
        return _OPPOSITE.get(found[0], Meaning.UNKNOWN)
    return Meaning.UNKNOWN if _NEGATIONS.intersection(before) else found[0]


def stated_meaning(name: str) -> Meaning:
    """Of a name that is wholly a statement, as "weld_ok" is and "good_part_missing" is not."""
    words = [word for word in tokens(name) if word not in _NEUTRAL] or [""]
    if words[0] in ("pass", "passed", "fail", "failed") and words[-1] in _TESTS:
        return meaning_of(name)
    if words[-1] in ("pass", "passes"):  # also a run of a tool, as in "needs_second_pass"
        is_statement = len(words) == 1 or words[-2] in _TESTS | _NEGATIONS
    else:
        ends = filter(str.isalpha, (words[-1], "".join(words)))
        is_statement = words[-2:] != ["go", "nogo"] and any(
            meaning_of(end) in _OPPOSITE for end in ends
        )
    return meaning_of(name) if is_statement else Meaning.UNKNOWN


def flag_value(label: str) -> bool | None:
    """True for 1, yes and the like, False for 0 and no; None for any other label."""
    word = label.strip().casefold()
    return True if word in _YES else False if word in _NO else None


def class_meanings(name: str, classes: list[str]) -> list[Meaning]:
    """Of each class of a column. Its name decides for 0 and 1, true and false, yes and no."""
    if len(classes) > 1 and {label.casefold() for label in classes} <= _PASS_OR_FAIL:
        return [Meaning.BAD if label[0] in "fF" else Meaning.GOOD for label in classes]
    named, flags = stated_meaning(name), list(map(flag_value, classes))
    by_flag = {True: named, False: _OPPOSITE[named]} if named in _OPPOSITE else {}
    if None in flags:  # among codes or counts, only the 0 of a column such as "fault" is plain
        by_flag = {False: Meaning.GOOD} if meaning_of(name) == Meaning.BAD else {}
        flags = [False if label.casefold() in ("0", "no") else None for label in classes]
    return [
        by_flag[flag] if flag is not None and flag in by_flag else meaning_of(label)
        for label, flag in zip(classes, flags, strict=True)
    ]


def is_not_known(label: str, others: Iterable[str] = ()) -> bool:
    """Whether a label stands for no outcome, as "n/a", "pending" and "?" do.

    A dash does so only beside ``others`` such as "OK". Without them it may mean "no defect".
    """
    if label.strip() and not label.strip(" -.\N{EN DASH}\N{EM DASH}"):
        return any(meaning_of(one) == Meaning.GOOD or flag_value(one) is False for one in others)
    words = [word for word in tokens(label) if word != "yet"]
    if _WAITING.intersection(words):  # "awaiting inspection", but not "pending rework"
        return meaning_of(label) == Meaning.UNKNOWN
    is_error = bool(_SPREADSHEET_ERROR.fullmatch(label))
    return is_error or "".join(words) in _NOT_KNOWN or not label.strip(" ?")


def means_no_defect(name: str, counts: Mapping[str, int]) -> list[str]:
    """The labels such as "n/a" that are the only good class of a column such as "defect_type"."""
    found = [label for label in counts if "".join(tokens(label)) in ("na", "notapplicable")]
    has_good = any(meaning_of(one) > Meaning.UNKNOWN or flag_value(one) is False for one in counts)
    is_common = sum(counts[label] for label in found) >= _FEWEST_GOOD * sum(counts.values())
    return found if is_common and not has_good and meaning_of(name) == Meaning.BAD else []


def names_a_count(name: str) -> bool | None:
    """Whether a column of whole numbers counts things or codes them; None if its name is silent."""
    words = tokens(name) or [""]
    if _COUNTS.intersection(words) or (len(words) > 1 and words[0] in _COUNTS_IF_FIRST):
        return True
    if _CODES.intersection([*words, *(word.removesuffix("s") for word in words)]):
        return False
    if "per" in words or re.search(r"\w\w[^sui]s$", words[-1]):  # a plural, such as "voids"
        return True
    return False if meaning_of(name) == Meaning.BAD else None


def may_be_zero(name: str) -> bool | None:
    """True for a yield and False for a part's dimension; None if the column's name is silent."""
    words = tokens(name)
    if _YIELDS.intersection(words) and _STRENGTHS.isdisjoint(words):
        return True
    return False if _DIMENSIONS.intersection(words) else None
