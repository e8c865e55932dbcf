"""What the label of a row says: that the row holds limits, units or a statistic, and no part."""

import re
from typing import Literal, cast

RowRole = Literal["low", "high", "tolerance", "nominal", "units", "control", "statistic"]

_NOUN = r"(spec(ification)?s?|tol(erance|eranz)?|l[ií]m(ite?)?s?|grenz(e|wert))+"
_LOW = r"(l|lo|low|lower|min|minimum|minus|-|unter(e[rs]?)?|inf|inferior|inférieure)"
_HIGH = r"(u|h|hi|high|upper|max|maximum|plus|\+|ober(e[rs]?)?|sup|superior|supérieure)"
_ROLES: dict[RowRole, str] = {
    "low": rf"lsl|ltl|utg|ugw|usg|(規格|规格)?下限値?|하한|{_LOW}{_NOUN}|{_NOUN}{_LOW}",
    "high": rf"usl|utl|otg|ogw|osg|(規格|规格)?上限値?|상한|{_HIGH}{_NOUN}|{_NOUN}{_HIGH}",
    "tolerance": r"(±|\+/?-)?tol(erance|eranz)?(±|\+/?-)?",
    "nominal": r"nom|nominal(value|size)?|target(value)?|soll(wert|mass)?|nenn(wert|mass)",
    "units": r"units?|uom|einheit",
    "control": rf"[ul]cl|[ou]eg|({_LOW}|{_HIGH})(control|warning|alarm){_NOUN}",
    "statistic": r"(grand|sub)?totals?|sum|(zwischen|gesamt)?summe|gesamt|average|avg|mean|count"
    r"|mittelwert|(std?|standard)(dev|deviation|abw|abweichung)|std|variance|[cp]p[kmlu]?",
}
# These may also name a real part, such as the run at the lowest settings.
_DOUBTFUL: dict[RowRole, str] = {
    "low": r"ll|lo|low|lower|min|minimum",
    "high": r"ul|hi|high|upper|max|maximum",
    "statistic": r"median|range|sd|sigma|n",
}
TOTAL = r"(?i)\b((sub)?totals?|sum|summe|average|avg|mean)\b"  # also within "Lot 7 total"
_SURE, _UNSURE = (
    re.compile("|".join(f"(?P<{role}>{words})" for role, words in roles.items()))
    for roles in (_ROLES, _DOUBTFUL)
)
_FILLER = re.compile(r"[\s_.:=#]|\(.*\)|\[.*\]|(?<=\w)-(?=\w)")


def role_of(label: str, *, doubtful: bool = False) -> RowRole | None:
    """The role that a label states beyond doubt; or, if ``doubtful``, one that it may mean."""
    found = (_UNSURE if doubtful else _SURE).fullmatch(_FILLER.sub("", label[:60].casefold()))
    return cast(RowRole | None, found and found.lastgroup)
