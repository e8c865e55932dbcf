"""The folder that receives a study's results."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from runout.data.errors import InputError
from runout.pipeline.model import model_file
from runout.pipeline.spec import Spec
from runout.pipeline.study_file import STUDY_FILE, read_study
from runout.store.folder import OutputFolder

REPORT_FILE, RESULT_FILE = "report.html", "result.json"


def results_folder(spec: Spec, path: Path) -> tuple[OutputFolder, list[str]]:
    """The folder, and its study file if that is the user's own wording of this very study."""
    options = spec.options().items()
    given = (getattr(spec, name) for name, option in options if option.placeholder == "MODEL")
    folder = OutputFolder(path, [*spec.sources, *(model_file(one) for one in given if one)])
    if not folder.earlier.get(STUDY_FILE):
        with suppress(InputError):
            if _comparable(read_study(path / STUDY_FILE)) == _comparable(spec):
                return folder, [STUDY_FILE]
    return folder, []


def check_results_folder(spec: Spec, path: Path) -> None:
    """Refuse before any time is spent, as far as the names of the results are known by then."""
    folder, spared = results_folder(spec, path)
    folder.check([REPORT_FILE, RESULT_FILE, STUDY_FILE, *spec.sure_files], spared)


def _comparable(spec: Spec) -> dict[str, Any]:
    """The options with their paths resolved, and without the limit that a run may set itself."""
    options = spec.given()
    for name in options.keys() & spec.source_fields():
        options[name] = [Path(source).expanduser().resolve() for source in options[name]]
    return options | {"question": spec.question, "rows_at_once": None}
