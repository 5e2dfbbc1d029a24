"""The options of `run`, and the environment variables that carry them to the script's interpreter and its children."""

import os
from dataclasses import dataclass

SEED = "ESTIMATOR_HARNESS_RUN_SEED"
_RUNNER = "ESTIMATOR_HARNESS_RUN_OPTIONS"
_MAIN_PID = "ESTIMATOR_HARNESS_RUN_PID"


@dataclass(frozen=True)
class RunOptions:
    """What `run` was asked to do with a script."""

    tf1: bool
    plain: bool
    allow_changes: bool
    seed: int
    """The seed that was given, found in a record, or drawn."""
    is_seed_given: bool
    is_main_process: bool
    """Whether this is the process that `run` started, and not a child of that process."""
    runner: list[str]
    """The words before the script, such as `["run", "--tf1", "--seed=3"]`."""


def variables_for(runner: list[str]) -> dict[str, str]:
    """Returns the variables that give `runner` to the next interpreter, and make that interpreter the main process."""
    return {_RUNNER: " ".join(runner), _MAIN_PID: ""}


def options_of_this_process() -> RunOptions:
    """Reads the options from the environment. In a forked child, the result's `is_main_process` becomes false."""
    runner = os.environ.get(_RUNNER, "run").split()
    if os.environ.get(_MAIN_PID) == "":
        os.environ[_MAIN_PID] = str(os.getpid())
    options = RunOptions(
        tf1="--tf1" in runner,
        plain="--plain" in runner,
        allow_changes="--allow_changes" in runner,
        seed=int(os.environ.get(SEED) or 0),
        is_seed_given=any(word.startswith("--seed=") for word in runner),
        is_main_process=os.environ.get(_MAIN_PID) == str(os.getpid()),
        runner=runner,
    )
    os.register_at_fork(after_in_child=lambda: object.__setattr__(options, "is_main_process", False))
    return options
