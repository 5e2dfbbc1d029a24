"""Reconstructs the command that started a launch, and builds the command that continues it."""

import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from estimator_harness.commands.help import PROGRAM
from estimator_harness.commands.rank_count import RANK_COUNT_WORDS
from estimator_harness.options.flag_words import by_flag
from estimator_harness.options.secrets import REDACTED
from estimator_harness.options.settings import COMMAND_LINE
from estimator_harness.planning.invocation import Invocation


def program_before(words: Sequence[str]) -> list[str]:
    """Returns the part of this process's command line before `words`, or the program's name if Python passed them."""
    if list(words) != sys.argv[1:]:
        return [PROGRAM]
    if Path(sys.argv[0]).name == PROGRAM:
        stack = os.environ.get("ESTIMATOR_HARNESS_STACK")
        return [os.environ.get("ESTIMATOR_HARNESS_WRAPPER") or sys.argv[0], *[f"--stack={stack}"] * bool(stack)]
    return sys.orig_argv[: len(sys.orig_argv) - len(words)]


def how_to_start_again(invocation: Invocation) -> str:
    """Returns the advice for a launch that was stopped before it saved anything.

    Such a launch has not deleted or moved an old run, since that happens only once the new run can be saved.
    """
    given, workload = invocation.given, invocation.workload
    if given.clean:
        return "Nothing was started, and --clean has deleted nothing. Run the same command again."
    if workload.starts_over(given) and not workload.flag_instead_of_training(given):
        return "Nothing was started. Run the same command again."
    return how_to_continue(invocation)


def how_to_continue(invocation: Invocation) -> str:
    """Returns the message with the command that resumes the run. That command never has `--clean` in force."""
    specs = invocation.flag_set.by_every_name
    groups = by_flag(invocation.shown_argv)
    words = [word for name, group in groups if specs.get(name) is not specs["clean"] for word in group]
    # A flagfile may say --clean too.
    if invocation.given.origin_of("clean") != COMMAND_LINE or any(name == "flagfile" for name, _ in groups):
        words += ["--noclean"] * invocation.given.was_given("clean")
    if (resume := invocation.workload.resume_flag) and not invocation.given[resume]:
        words += [f"--{resume}"] * (not invocation.workload.flag_instead_of_training(invocation.given))
    note = f", with each {REDACTED} filled in" if any(REDACTED in word for word in words) else ""
    if invocation.rank_count > 1 and not any(word.partition("=")[0] in RANK_COUNT_WORDS for word in words):
        note += f", launch {invocation.rank_count} ranks of"
    return f"To continue{note}:\n  {shlex.join(words)}"
