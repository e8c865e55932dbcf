"""A spec written as the command line or the Python that asks it."""

import json
from typing import Any

from runout.data.shell import quoted
from runout.pipeline.spec import Spec, flag


def as_word(value: object) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def as_command(spec: Spec) -> str:
    """The command line that asks this."""
    options = spec.given()
    words = ["runout", spec.question, *options.pop(spec.positional, ())]
    for name, value in options.items():
        if spec.options()[name].is_repeated:
            words += [word for item in value for word in (flag(name), item)]
        elif isinstance(value, tuple):
            whole = name in spec.source_fields()
            words += [flag(name), *(value if whole else [",".join(map(as_word, value))])]
        elif value is True:
            words.append(flag(name))
        else:
            words += [flag(name), as_word(value)]
    return " ".join(map(quoted, words))


def as_python(spec: Spec, out: str) -> str:
    """The Python that asks this and saves the result in ``out``."""

    def literal(name: str, value: Any) -> str:
        if isinstance(value, tuple):
            items = [literal("", item) for item in value]
            is_lone = len(items) == 1 and name in spec.source_fields()
            return items[0] if is_lone else f"[{', '.join(items)}]"
        return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)

    options = spec.given()
    lines = [
        f"    {(name + '=') * (name != spec.positional)}{literal(name, options[name])},\n"
        for name in sorted(options, key=lambda name: name != spec.positional)
    ]
    call = f"runout.{spec.question}(\n{''.join(lines)})"
    return f"import runout\n\nresult = {call}\nresult.save({literal('', out)})"
