import functools

import pytest
from support.command_line import cli
from support.ranks import teamwork


@pytest.fixture(scope="session")
def alone(tmp_path_factory):
    """Returns a function that runs `teamwork` with the given flags in one process, on one device."""

    @functools.cache
    def run_with(*flags):
        run = tmp_path_factory.mktemp("alone") / "run"
        cli(*teamwork(run, *flags))
        return run

    return run_with
