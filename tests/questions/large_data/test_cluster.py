"""Two worker processes, of a scheduler on loopback, give what one process gives."""

import socket
import subprocess
import sys

import polars as pl
import pytest
from plants import line, quick
from polars.testing import assert_frame_equal

import runout
from runout.data.parallel import send_progress_to
from runout.pipeline.calls import as_command

distributed = pytest.importorskip("distributed")
from runout.data import cluster as dask_cluster  # noqa: E402

pytestmark = [
    pytest.mark.xdist_group("scale"),
    pytest.mark.filterwarnings("ignore::runout.FindingWarning"),
]
LOOPBACK = "127.0.0.1"


def scheduler():
    return distributed.LocalCluster(n_workers=0, host=LOOPBACK, dashboard_address=f"{LOOPBACK}:0")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with scheduler() as own:
        words = [
            *(sys.executable, "-m", "distributed.cli.dask_worker", own.scheduler_address),
            *("--no-nanny", "--no-dashboard", "--nthreads", "1", "--host", LOOPBACK),
            *("--dashboard-address", f"{LOOPBACK}:0"),
        ]
        folder = tmp_path_factory.mktemp("elsewhere")
        workers = [subprocess.Popen(words, cwd=folder, stderr=subprocess.DEVNULL) for _ in "ab"]
        try:
            own.wait_for_workers(2, timeout=60)
            yield own, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_groups_give_the_same_scores_although_a_worker_is_killed(cluster, plant):
    own, workers = cluster
    options = {"all_rows": True, "rows_at_once": 600, **plant.logs}
    alone = runout.score(plant.result.model, plant.by_month, **options)

    def kill_midway(stage, done, total):
        if stage == "Scoring" and done == 3:
            assert total > 8
            workers[0].kill()

    with send_progress_to(kill_midway):
        both = runout.score(
            plant.result.model, plant.by_month, cluster=own.scheduler_address, **options
        )
    assert workers[0].poll() is not None
    assert_frame_equal(both, alone, check_exact=True)


def test_folds_give_the_same_result(cluster, plant):
    own, _ = cluster
    normal = plant.readings.filter(pl.col("machine") < "P03")
    for ask, alone in [
        (lambda **on: runout.failure(plant.by_month, **plant.question, **on), plant.result),
        (lambda **on: quick(line(120), **on), None),
        (lambda **on: runout.anomaly(normal, id="machine", time="time", **on), None),
    ]:
        before = own.scheduler.n_tasks
        there, here = ask(cluster=own.scheduler_address), alone or ask()
        assert own.scheduler.n_tasks > before + 2
        assert_frame_equal(there.predictions, here.predictions, check_exact=True)
        assert there.metrics == here.metrics and as_command(there.spec) == as_command(here.spec)


def test_a_cluster_that_cannot_work_is_refused(monkeypatch):
    monkeypatch.setattr(dask_cluster, "_SECONDS_WITHOUT_WORKERS", 0)
    with scheduler() as own, pytest.raises(runout.InputError, match="no workers"):
        quick(line(60), cluster=own.scheduler_address)
    monkeypatch.setattr(dask_cluster, "_SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as deaf, pytest.raises(runout.InputError, match="No Dask scheduler"):
        deaf.bind((LOOPBACK, 0))
        quick(line(60), cluster=f"tcp://{LOOPBACK}:{deaf.getsockname()[1]}")
