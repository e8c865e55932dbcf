"""``study.toml``: a question and its options, enough to ask it again."""

import tomllib
from pathlib import Path

import tomli_w

from runout.data.address import Address, is_address
from runout.data.errors import InputError, listed
from runout.pipeline.registry import QUESTIONS, module_of
from runout.pipeline.spec import IN_MEMORY, Spec

FORMAT_VERSION = 1
STUDY_FILE = "study.toml"
_NOT_FILES = (IN_MEMORY, "-")


def study_text(spec: Spec, folder: Path) -> str:
    """The study as saved in ``folder``. Inputs inside that folder move with it."""
    options = spec.given()
    for name in options.keys() & spec.source_fields():
        options[name] = [_as_saved(source, folder.absolute()) for source in options[name]]
    return tomli_w.dumps({"format": FORMAT_VERSION, "question": spec.question, **options})


def _as_saved(source: str, folder: Path) -> str:
    if source in _NOT_FILES:
        return source
    if is_address(source):
        address = Address(source)
        is_file = address.scheme == "sqlite"
        return str(address.at(_as_saved(address.place, folder)) if is_file else address)
    path = Path(source).expanduser().absolute()
    return (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()


def read_study(path: Path) -> Spec:
    """Read a study, or the one in a folder; its relative paths start from its own folder."""
    path = path / STUDY_FILE if path.is_dir() else path
    try:
        options = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the study '{path}': {error}.") from error
    options = {name.replace("-", "_"): value for name, value in options.items()}
    if (version := options.pop("format", FORMAT_VERSION)) != FORMAT_VERSION:
        raise InputError(
            f"'{path}' has format version {version!r}, and this Runout reads {FORMAT_VERSION}. "
            "Upgrade Runout to open it."
        )
    question = str(options.pop("question", ""))
    if question not in QUESTIONS:
        raise InputError(f"'{path}' must set question to one of {listed(QUESTIONS)}.")
    spec_class: type[Spec] = module_of(question, "spec").SPEC
    for name in options.keys() & spec_class.source_fields():
        sources = options[name] if isinstance(options[name], list) else [options[name]]
        if IN_MEMORY in sources:
            raise InputError(
                f"'{path}' was made from a data frame in memory. "
                f"Save that data to a file and name it as {name} in the study."
            )
        options[name] = [_as_found(str(source), path.parent) for source in sources]
    spec = spec_class.checked(options)
    # A spec may take a file under another option, and hold it as an input.
    moved = {name: own for name, own in spec.sources_by_field.items() if name not in options}
    found = {name: tuple(_as_found(one, path.parent) for one in own) for name, own in moved.items()}
    return spec.model_copy(update=found)


def _as_found(source: str, folder: Path) -> str:
    if is_address(source):
        address = Address(source)
        is_file = address.scheme == "sqlite"
        return address.at(_as_found(address.place, folder)) if is_file else address
    return source if source in _NOT_FILES else str(folder / Path(source).expanduser())
