"""The `estimator-harness` program."""

import sys
from collections.abc import Sequence

from estimator_harness import console
from estimator_harness.cli import registry
from estimator_harness.cli.help import PROGRAM, flag_help, overview
from estimator_harness.errors import HarnessError, Stopped, UsageError
from estimator_harness.launch import launch
from estimator_harness.options.common import COMMON_FLAGS
from estimator_harness.options.flag_set import FlagSet
from estimator_harness.options.settings import Settings
from estimator_harness.runtime.environment import prepare_environment
from estimator_harness.workload import Workload

_HELP_WORDS = {"--help", "-help", "-h", "-?", "--helpshort", "--helpfull"}


def main(argv: Sequence[str] | None = None, *, workload: Workload | None = None) -> int:
    """Runs a command line and returns its exit status. With `workload`, `argv` holds only flags."""
    words = list(sys.argv[1:] if argv is None else argv)
    # First, because a user's workload may import TensorFlow as soon as it is loaded.
    prepare_environment()
    try:
        if workload:
            _run_workload(workload.name, workload, words)
        else:
            _dispatch(words)
    except HarnessError as error:
        print(error if isinstance(error, Stopped) else f"Error: {error}", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 1
    return 0


def _dispatch(words: list[str]) -> None:
    if not words:
        raise UsageError(f"Name a workload or a command.\n\n{overview()}")
    first, *rest = words
    if first in _HELP_WORDS or (first in registry.COMMAND_FAMILIES and _HELP_WORDS.intersection(rest[:1])):
        print(overview())
    elif first == "--version":
        from importlib.metadata import version

        print(PROGRAM, version(PROGRAM))
    elif first.startswith("-"):
        raise UsageError(f"Name a workload before {first}. {PROGRAM} --help lists them.")
    elif first in registry.COMMAND_FAMILIES:
        name, *rest = rest or [""]
        command = registry.find_command(first, name)
        if settings := _parse_or_print_help(f"{first} {name}", command.summary, FlagSet(command.flags), rest):
            command.run(settings)
    else:
        _run_workload(first, registry.find_workload(first), rest)


def _run_workload(name: str, workload: Workload, words: list[str]) -> None:
    run, *other_common_flags = COMMON_FLAGS
    flag_set = FlagSet((run, *workload.flags, *other_common_flags), workload.defaults, workload.aliases)
    if settings := _parse_or_print_help(name, workload.summary, flag_set, words):
        console.set_quiet(settings.quiet)
        launch(workload, settings)


def _parse_or_print_help(name: str, summary: str, flag_set: FlagSet, words: list[str]) -> Settings | None:
    if _HELP_WORDS.isdisjoint(words):
        return flag_set.parse(words)
    print(flag_help(name, summary, flag_set.specs.values(), full="--helpfull" in words))
    return None
