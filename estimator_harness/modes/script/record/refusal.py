"""Stops a script that would continue an unfinished run with a flag left off or with other data."""

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from estimator_harness.base.errors import UsageError
from estimator_harness.modes.script.record.data.changes import names_of
from estimator_harness.modes.script.record.values.changes import Places
from estimator_harness.modes.script.record.values.in_force import Values, is_of_the_command_line
from estimator_harness.options.secrets import REDACTED, holds_redaction
from estimator_harness.options.values import as_assignment
from estimator_harness.planning.changes import Change
from estimator_harness.run_folder.history import Launch

_ALLOW = "--allow_changes"
_ACTION = r"(do|only|skip)[_-].*|.*[_-]only|(\w+_)?mode|train|eval(uate)?|predict|test|command|action|task_type"
_CHOOSES_AN_ACTION = re.compile(f"(?i){_ACTION}")
_MAY_BE_LEFT_OFF = re.compile(
    rf"(?i){_ACTION}|quiet|verbose|verbosity|debug|force"
    r"|(\w+_)?(clean|clear|overwrite|reset|restart|resume|restore|init|warm|warmstart|pretrained|export)(_\w+)?"
)
"""The usual names of flags that choose an action or a starting point, which a resume rightly leaves off."""
_LENGTH = re.compile(r"(?i)((num|n|nb|max|total|train|training)[_-]?)*(epochs?|steps|iters|iterations)")


class ResumeRefused(UsageError):
    """A launch would continue an unfinished run in another way than the run began, and perhaps by mistake."""


def chooses_another_action(changes: Iterable[Change]) -> bool:
    return any(_CHOOSES_AN_ACTION.fullmatch(change.flag) for change in changes)


def refuse_forgotten_flags(changes: Iterable[Change], record: Launch, values: Values, places: Places) -> None:
    """Raises `ResumeRefused` if a flag has changed only because this launch leaves it off.

    A workload keeps such values by itself. A script has already used its flags when its run folder becomes known, so
    only the user can supply them.
    """
    forgotten = [
        change
        for change in changes
        if is_of_the_command_line(record.origin_of(change.flag))
        and change.flag in values.flag_origins
        and not values.was_given(change.flag)
        and not (_MAY_BE_LEFT_OFF.fullmatch(change.flag) or _trains_longer(change) or holds_redaction(change.before))
    ]
    if forgotten:
        before = shlex.join(as_assignment(change.flag, change.before) for change in forgotten)
        now = shlex.join(as_assignment(change.flag, change.after) for change in forgotten)
        raise ResumeRefused(
            f"This run was trained with {before}, which this launch leaves off. To go on with {now}, "
            f"write `run {_ALLOW}`. To continue as before{_how_to_continue(record, places)}"
        )


def refuse_other_data(parts: Iterable[str], record: Launch, places: Places) -> None:
    raise ResumeRefused(
        f"This run has not finished, and its data has changed: {names_of(parts)}. To go on with the new data, write "
        f"`run {_ALLOW}`. To continue as before, put the old data back{_how_to_continue(record, places)}"
    )


def _trains_longer(change: Change) -> bool:
    if not (_LENGTH.fullmatch(change.flag) and isinstance(change.before, int | float)):
        return False
    return change.after is None or (isinstance(change.after, int | float) and change.after > change.before)


def _how_to_continue(record: Launch, places: Places) -> str:
    """Returns the end of a sentence, with the recorded command. If the run folder has moved, it names the new one."""
    stack = os.environ.get("ESTIMATOR_HARNESS_STACK")
    program = [os.environ.get("ESTIMATOR_HARNESS_WRAPPER") or "estimator-harness", *[f"--stack={stack}"] * bool(stack)]
    runner = [word for word in record.start.runner or ["run"] if word != _ALLOW]
    words: Sequence[str] = record.start.argv or ()
    if places.old_folder not in (None, places.folder):
        words = [_with_moved_folder(word, places) for word in words]
    elif places.old_cwd != str(Path.cwd()) and Path(places.old_cwd).is_dir():
        program[0] = os.path.abspath(program[0]) if "/" in program[0] else program[0]  # noqa: PTH100
        return _ending(f"cd {shlex.quote(places.old_cwd)} && {shlex.join([*program, *runner, *words])}")
    return _ending(shlex.join([*program, *runner, *words]))


def _ending(command: str) -> str:
    return f"{f', and fill in each {REDACTED}' * (REDACTED in command)}:\n  {command}"


def _with_moved_folder(word: str, places: Places) -> str:
    """Returns the word with the new path, if it names the old run folder or a parent that has moved along with it."""
    flag, equals, value = word.partition("=") if word.startswith("-") else ("", "", word)
    if not value or not places.old_folder:
        return word
    way = os.path.relpath(places.old_folder, places.old(value))
    if way.startswith("..") or not (way == "." or places.folder.endswith(f"/{way}")):
        return word
    new = places.folder.removesuffix(f"/{way}")
    return word if places.new(value) == new else f"{flag}{equals}{new}"
