"""Parses `-np N`, which stands before the workload as it does in a `horovodrun` line."""

import sys
from collections.abc import Sequence

from estimator_harness.base.errors import UsageError
from estimator_harness.distributed.launchers import find_launcher

RANK_COUNT_WORDS = ("-np", "--np", "--num-proc")


def split_rank_count(words: Sequence[str]) -> tuple[int, list[str]]:
    """Returns the number of ranks that the words ask for, and the words after `-np N`.

    >>> split_rank_count(["-np", "2", "resnet"]), split_rank_count(["resnet"])
    ((2, ['resnet']), (1, ['resnet']))
    """
    name, equals, value = words[0].partition("=") if words else ("", "", "")
    if name not in RANK_COUNT_WORDS:
        return 1, list(words)
    text, *rest = [value, *words[1:]] if equals else words[1:] or [""]
    if not (text.isdecimal() and int(text) > 0):
        raise UsageError(f"{name} {text}: expected the number of processes, as in: {name} 2 resnet ...")
    if (launcher := find_launcher()) and launcher.size != int(text):
        raise UsageError(f"{launcher}, and {name} asks for {text}. Leave {name} out, or launch one process.")
    return int(text), rest


def command_again(words: Sequence[str], *, has_own_workload: bool) -> list[str]:
    """Returns the command that each rank runs. It keeps `-np`, so the history and the resume command have it too."""
    if list(words) == sys.argv[1:]:
        is_whole = sys.orig_argv[-len(words) :] == list(words)
        return [sys.executable, *(sys.orig_argv[1:] if is_whole else sys.argv)]
    if has_own_workload:
        raise UsageError("-np starts this program again, so it must stand on the real command line. Give it there.")
    return [sys.executable, "-m", "estimator_harness", *words]
