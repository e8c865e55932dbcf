"""The report's small tree with its rules, and its tables of coefficients."""

from runout.data.content import Block, Cell, ReportTable
from runout.data.formatting import number, percent
from runout.questions.quality._evaluation import QualityEvaluation
from runout.questions.quality._rules import TreeRule
from runout.report.sections.skill import metric_name

_TERMS_SHOWN = 12
_BLANK = "\N{NO-BREAK SPACE}"


def tree_blocks(evaluation: QualityEvaluation) -> list[Block]:
    rules, aim = evaluation.rules, evaluation.aim
    if not rules:
        return []
    if len(rules) < 2:
        return ["A small tree finds no split that chance would not also give."]
    outcome, show = (
        ("Bad rate", percent) if aim.classes else (f"Mean {aim.name}", lambda v: number(v, 4))
    )
    kept = (
        ""
        if evaluation.gain_kept is None
        else (
            f" Grown in each fold, it keeps {percent(max(evaluation.gain_kept, 0))} of the blend's "
            "gain."
        )
    )
    if not evaluation.has_signal:
        kept = " Validation found no signal, so do not act on it."

    def row(text: str, leaves: list[TreeRule]) -> list[Cell]:
        share = sum(rule.share for rule in leaves)
        return [text, percent(share), show(sum(rule.share * rule.value for rule in leaves) / share)]

    def branches(leaves: list[TreeRule], depth: int, indent: str) -> list[list[Cell]]:
        rows = []
        for index, test in enumerate(
            dict.fromkeys(r.path[depth] for r in leaves if len(r.path) > depth)
        ):
            own = [rule for rule in leaves if rule.path[depth] == test]
            rows.append(row(f"{indent}{'└' if index else '├'}{_BLANK}{test}", own))
            rows += branches(own, depth + 1, indent + (_BLANK * 2 if index else "│") + _BLANK * 3)
        return rows

    ranked = sorted(rules, key=lambda rule: -rule.value)
    worded = [
        row(
            f"If {' and '.join(rule.conditions)}"
            + (f", mostly {rule.label}" if rule.label else ""),
            [rule],
        )
        for rule in ranked
    ]
    return [
        ReportTable(
            "One small tree",
            f"Read from the top: each branch narrows the one it hangs from.{kept}",
            ["Branch", "Units", outcome],
            [row("All units", rules), *branches(rules, 0, "")],
        ),
        ReportTable(
            "Its rules",
            "A rule per leaf, without the conditions that it does not need. The figures are "
            "those of the leaf's training units.",
            ["Rule", "Units", outcome],
            worded,
        ),
    ]


def coefficient_blocks(evaluation: QualityEvaluation) -> list[Block]:
    blocks: list[Block] = []
    unit = "log-odds" if evaluation.aim.classes else evaluation.aim.reason_unit
    for name, terms in evaluation.coefficients.items():
        if terms and (evaluation.has_signal or name == "linear"):
            caption = (
                f"The largest terms, in {unit} per standard deviation of each centred feature."
            )
            if name == "linear" and "p_value" not in terms[0]:
                caption += " Features were screened or rows weighted, so tests would not be valid."
            rows = [list(term.values()) for term in terms[:_TERMS_SHOWN]]
            blocks.append(
                ReportTable(
                    f"Coefficients of the {name} model",
                    caption,
                    [*map(metric_name, terms[0])],
                    rows,
                )
            )
    return blocks
