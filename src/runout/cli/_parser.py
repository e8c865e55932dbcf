"""The command line's grammar. Only the spec of the command in hand is imported."""

import argparse
from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import Any, NoReturn

from runout import __version__
from runout.data.errors import without_passwords
from runout.pipeline.registry import BUILT_IN, QUESTIONS, has_demo, module_of

_OUT_HELP = "Where the results go (default: a new folder under ./runout-out)."
# Commands that keep running. Each has a module here with ``add_options`` and ``run_command``.
SERVICES = {
    "app": "Open the workbench in the browser.",
    "serve": "Score over HTTP.",
    "watch": "Score live readings and raise alerts.",
}
_OTHER_COMMANDS = ("score", "refit", "run", "demo", *SERVICES)
_GROUPS = ("inputs", "roles", "selecting", "decision", "model", "reading", "running")


def parse(arguments: list[str]) -> dict[str, Any]:
    """The command's name, under ``command``, and the options that were given."""
    parser, commands = parsers(arguments)
    if not arguments or arguments[0] not in commands:
        parser.parse_args(arguments or ["--help"])
    # Intermixed, so that files may follow options.
    options = commands[arguments[0]].parse_intermixed_args(arguments[1:])
    return {"command": arguments[0], **vars(options)}


def parsers(
    arguments: list[str],
) -> tuple[argparse.ArgumentParser, Mapping[str, argparse.ArgumentParser]]:
    """The main parser, and each command's. Only the command in ``arguments`` is complete."""
    parser = _Parser(
        prog="runout",
        description="From a plant's files to a validated model, its reasons and a costed decision.",
        epilog="New here? Try 'runout demo'. 'runout COMMAND --help' lists a command's options.",
    )
    parser.add_argument("--version", action="version", version=f"runout {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")

    def command(name: str, text: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=text, description=text, argument_default=argparse.SUPPRESS
        )

    is_built_in = bool(arguments) and arguments[0] in (*BUILT_IN, *_OTHER_COMMANDS)
    for question in BUILT_IN if is_built_in else QUESTIONS:
        if question in _OTHER_COMMANDS:
            continue
        subparser = command(question, QUESTIONS[question])
        if arguments[:1] == [question]:
            _add_spec(subparser, question)

    score = command("score", "Apply a saved model to new data.")
    score.add_argument("model", metavar="MODEL", help="A model.runout file, or its folder.")
    score.add_argument("main", metavar="FILE", nargs="*", default=[], help="The main input.")
    if arguments[:1] == ["score"]:
        _add_scoring_options(score, arguments)
    score.add_argument(
        "--out",
        metavar="FILE",
        help="CSV, Parquet, or a table to add to, as in postgresql://HOST/DATABASE?table=NAME "
        "(default: a CSV file in a new folder under ./runout-out).",
    )
    score.add_argument("--threads", metavar="N", type=int, help="The most threads to use.")
    score.add_argument(
        "--rows-at-once",
        metavar="N",
        type=int,
        help="The size of the groups of machines or units in which large Parquet is scored.",
    )
    _add_cluster(score, "the groups")

    refit = command("refit", "Repeat a model's study on newer data, and compare old and new.")
    refit.add_argument("model", metavar="MODEL", help="A model.runout file, or its folder.")
    refit.add_argument("main", metavar="FILE", nargs="*", default=[], help="The main input.")
    if arguments[:1] == ["refit"]:
        _add_scoring_options(refit, arguments, with_switches=False)
    text = "Replace MODEL if the new model wins. The old one is kept beside it."
    refit.add_argument("--replace", action="store_true", help=text)
    refit.add_argument("--threads", metavar="N", type=int, help="The most threads to use.")
    refit.add_argument("--out", metavar="DIR", help=_OUT_HELP)

    repeat = command("run", "Repeat a saved study.")
    repeat.add_argument("study", metavar="STUDY", help="A study.toml file.")
    _add_cluster(repeat, "the validation folds")
    repeat.add_argument("--out", metavar="DIR", help=_OUT_HELP)

    demo = command("demo", "Simulate a process and answer a question about it.")
    if arguments[:1] == ["demo"]:
        demos = [question for question in QUESTIONS if has_demo(question)]
        demo.add_argument("question", nargs="?", choices=demos, default=demos[0])
    demo.add_argument("--seed", metavar="N", type=int, default=0, help="Simulate other data.")
    demo.add_argument("--out", metavar="DIR", help=_OUT_HELP)

    for name, text in SERVICES.items():
        subparser = command(name, text)
        if arguments[:1] == [name]:
            import_module(f"runout.cli._{name}").add_options(subparser)

    return parser, commands.choices


def _add_spec(parser: argparse.ArgumentParser, question: str) -> None:
    spec = module_of(question, "spec").SPEC
    parser.usage = f"runout {question} [{spec.positional.upper()} ...] [options]"
    groups = {title: parser.add_argument_group(title) for title in _GROUPS}
    for name, option in spec.options().items():
        if option.group not in groups:
            groups[option.group] = parser.add_argument_group(option.group)
        _add_field(groups[option.group], spec, name, option)
    _add_cluster(groups["running"], "the validation folds")
    groups["running"].add_argument("--out", metavar="DIR", help=_OUT_HELP)


def _add_scoring_options(
    parser: argparse.ArgumentParser, arguments: list[str], *, with_switches: bool = True
) -> None:
    """Every question's inputs and switches; the model refuses those that are not its own."""
    from runout.pipeline.spec import flag

    owners, switches = _scoring_options(BUILT_IN)
    known = map(flag, (*owners, *switches, "out", "threads", "rows_at_once", "cluster"))
    if {word.partition("=")[0] for word in arguments if word.startswith("-")}.difference(known):
        owners, switches = _scoring_options(QUESTIONS)  # a plug-in's option, or --help
    for name, spec in owners.items():
        _add_field(parser, spec, name, spec.options()[name])
    for name, text in switches.items() if with_switches else ():
        parser.add_argument(flag(name), action="store_true", help=text)


def _scoring_options(questions: Iterable[str]) -> tuple[dict[str, Any], dict[str, str]]:
    """The spec that describes each option with a value, and the help of each switch."""
    from runout.data.roles import ReadOptions

    specs = [module_of(question, "spec").SPEC for question in questions]
    owners = {
        name: spec
        for spec in specs[::-1]
        for name in spec.source_fields()
        if name != spec.positional
    }
    switches = {name: text for spec in specs for name, text in spec.scoring_switches.items()}
    return owners | dict.fromkeys(ReadOptions.__dataclass_fields__, specs[0]), switches


def _add_cluster(group: Any, work: str) -> None:
    text = f"Run {work} on the workers of a Dask scheduler, such as tcp://10.0.0.5:8786."
    group.add_argument("--cluster", metavar="ADDRESS", help=text)


def _add_field(group: Any, spec: Any, name: str, option: Any) -> None:
    from runout.pipeline.spec import flag

    settings: dict[str, Any] = {"help": option.description.replace("%", "%%")}
    if name == spec.positional:
        group.add_argument(name, metavar=name.upper(), nargs="*", default=[], **settings)
        return
    if option.is_switch:
        settings["action"] = "store_true"
    elif option.choices:
        settings["choices"] = option.choices
    else:
        settings["metavar"] = option.placeholder
        if name in spec.source_fields():
            settings |= {"nargs": "+", "action": "extend"}
        elif option.is_repeated:
            settings["action"] = "append"
        elif option.is_list:
            settings["action"] = _JoinWithCommas
    group.add_argument(flag(name), **settings)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(without_passwords(message))


class _JoinWithCommas(argparse.Action):
    """``--ignore a --ignore b`` means ``--ignore a,b``."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        earlier = getattr(namespace, self.dest, None)
        setattr(namespace, self.dest, f"{earlier},{values}" if earlier else values)
