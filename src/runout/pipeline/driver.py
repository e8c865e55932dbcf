"""Asking a question, from a spec, from Python arguments or from a saved study."""

import os
from dataclasses import replace
from pathlib import Path

from runout.data.parallel import limit_threads, report_progress, use_cluster
from runout.pipeline.large.learning import answer_within_memory
from runout.pipeline.result import Result
from runout.pipeline.spec import Spec
from runout.pipeline.study_file import read_study
from runout.store.files import plain


def ask(spec: Spec, cluster: str | None = None) -> Result:
    """Answer the question that a spec describes, with its folds on a Dask ``cluster`` if given."""
    report_progress("Reading")
    with limit_threads(spec.threads), use_cluster(cluster):
        result = answer_within_memory(spec)
    if result.model:
        expected = result.model.state.expected_metrics(
            result.spec, plain(result.metrics), result.decision or {}, result.summary
        )
        result = replace(result, model=replace(result.model, promise=expected))
    return result


def run(study: str | os.PathLike[str], *, cluster: str | None = None) -> Result:
    """Repeat a saved study.

    Parameters
    ----------
    study : path
        A ``study.toml`` file, or the folder that holds one.
    cluster : str
        The address of a Dask scheduler, whose workers run the validation folds.

    Returns
    -------
    Result
        The answer to the study's question, from its input files as they are at present.

    Examples
    --------
    >>> import runout
    >>> from runout.simulate.fab import simulate_fab
    >>> simulate_fab(lots=10).write_csv("fab.csv")
    >>> folder = runout.describe("fab.csv", target="result").save("described")
    >>> runout.run(folder).question
    'describe'
    """
    return ask(read_study(Path(study)), cluster)
