"""Stops a script that would resume with the default of a flag which its run was given another value for."""

import re
import shlex
from collections.abc import Iterable, Mapping
from typing import Any

from absl import flags

from estimator_harness.base.errors import UsageError
from estimator_harness.options.secrets import holds_redaction
from estimator_harness.options.settings import COMMAND_LINE
from estimator_harness.options.values import as_assignment
from estimator_harness.planning.changes import Change
from estimator_harness.run_folder.history import Launch

_ACTION = re.compile(
    r"(?i)(do|only|skip)_.*|.*_only|(\w+_)?mode|train|eval(uate)?|predict|test|quiet|verbose|debug|force"
    r"|(\w+_)?(clean|clear|overwrite|reset|restart|resume|restore|init|warm|warmstart|pretrained|export)(_\w+)?"
)
"""The usual names of flags that choose an action or a starting point, which a resume rightly leaves off."""


class ForgottenFlags(UsageError):
    """A resumed script has left off flags that its run was trained with."""


def refuse_forgotten_flags(changes: Iterable[Change], record: Launch, defined: Mapping[str, flags.Flag[Any]]) -> None:
    """Raises `ForgottenFlags` if a flag has changed only because this launch leaves it off.

    A workload keeps such values by itself. A script has already used its flags when its run folder becomes known, so
    only the user can supply them.
    """
    forgotten = [
        change
        for change in changes
        if record.origin_of(change.flag) == str(COMMAND_LINE)
        and not defined[change.flag].present
        and defined[change.flag].value == defined[change.flag].default
        and not _ACTION.fullmatch(change.flag)
        and not holds_redaction(change.before)
    ]
    if forgotten:
        before = shlex.join(as_assignment(change.flag, change.before) for change in forgotten)
        now = shlex.join(as_assignment(change.flag, change.after) for change in forgotten)
        raise ForgottenFlags(
            f"This run was trained with {before}, which this launch leaves off. Add that to continue as before, "
            f"or add {now} to change to the script's defaults."
        )
