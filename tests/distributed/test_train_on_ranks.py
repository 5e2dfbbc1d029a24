"""`train`, called from Python on every rank, raises the errors that it raises in a single process."""

import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor

import pytest
from support.command_line import cli
from support.ranks import PROMPTLY, TEAMWORK, needs_horovod

import estimator_harness as harness
from estimator_harness.commands.supervisor import rendezvous_server

pytestmark = needs_horovod

STOPPED = (harness.Stopped, "Stopped by SIGTERM with step 2 saved.")


def error_of_rank(place, flags):
    os.environ.update(place)
    handler = signal.getsignal(signal.SIGINT)
    with pytest.raises(Exception) as raised:
        harness.train(TEAMWORK, **flags)
    assert signal.getsignal(signal.SIGINT) == handler
    with pytest.raises(harness.UsageError, match="cannot start twice"):
        harness.train(TEAMWORK, **flags)
    return raised.type, str(raised.value)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mishap", "rank", "place", "expected"),
    [
        ("refusal", 0, "data", [(harness.UsageError, "The slides are upside down.")] * 2),
        ("SIGTERM", 1, "step 2", [STOPPED] * 2),
        (
            "exception",
            1,
            "data",
            [(harness.HarnessError, "Rank 1: ZeroDivisionError"), (ZeroDivisionError, "a slip of the user's")],
        ),
    ],
)
def test_each_rank_raises_a_documented_error(run, mishap, rank, place, expected):
    cli("--version")  # It starts the server whose forks have TensorFlow loaded.
    flags = {"model_dir": str(run), "mishap": mishap, "mishap_rank": rank, "mishap_in": place}
    with rendezvous_server(2) as places, ProcessPoolExecutor(2, multiprocessing.get_context("forkserver")) as pool:
        assert list(pool.map(error_of_rank, places, [flags] * 2, timeout=PROMPTLY)) == expected
