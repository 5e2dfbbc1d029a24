"""Records a launch of a user's own script, whose flags are absl's."""

import sys
from collections.abc import Mapping
from typing import Any

from absl import flags

from estimator_harness.console import warn
from estimator_harness.options.secrets import is_secret, redact, redact_words
from estimator_harness.options.settings import COMMAND_LINE, DEFAULT
from estimator_harness.paths import AnyPath
from estimator_harness.planning.changes import Change
from estimator_harness.provenance.code import describe_code
from estimator_harness.provenance.surroundings import surroundings
from estimator_harness.run_folder import checkpoints, files, history, hparams, records
from estimator_harness.run_folder.strict_json import plain


def record_script(model_dir: AnyPath, defined: Mapping[str, flags.Flag[Any]]) -> None:
    """Such flags declare no kind, so all are tracked."""
    values = redact(plain({name: _typed(flag, flag.value) for name, flag in defined.items()}))
    defaults = redact(plain({name: flag.default for name, flag in defined.items()}))
    newest = checkpoints.newest(model_dir)
    step = newest.step if newest else 0
    record = history.maker_of(records.launches_in(model_dir, None), step) if newest else None
    before = {n: plain(_typed(defined[n], record.flags[n])) for n in values if n in record.flags} if record else {}
    changes = [
        Change(n, "tracked", before[n], values[n]) for n in before if before[n] != values[n] and n != "model_dir"
    ]
    for change in changes:
        warn(f"Changed from step {step} on: {change}")

    # An overridden value is as secret as the one in force.
    secret = {
        name: is_secret(long, flag.value or "text")
        for long, flag in defined.items()
        for name in (long, flag.short_name or long)
    }
    start = {
        "mode": history.SCRIPT,
        "argv": redact_words(sys.argv, secret),
        "first_step": step,
        "resumed": newest is not None,
        "changes": [change._asdict() for change in changes],
        "flags": values,
        "origins": {name: str(COMMAND_LINE if flag.present else DEFAULT) for name, flag in defined.items()},
        "defaults": {name: default for name, default in defaults.items() if default != values[name]},
        "code": describe_code(getattr(sys.modules["__main__"], "__file__", None)),
        **surroundings(),
    }
    files.make_folder(model_dir)
    records.begin_launch(model_dir, None, start)
    hparams.write(model_dir, values)


def _typed(flag: flags.Flag[Any], value: Any) -> Any:
    """absl leaves the items of a given list as strings, also where the default holds numbers."""
    default = flag.default
    if isinstance(value, list) and isinstance(default, list) and default:
        kinds = {type(item) for item in default}
        if kinds <= {int, float}:
            try:
                numbers = [float(item) for item in value]
            except ValueError:
                return value
            return [int(number) if kinds == {int} and number.is_integer() else number for number in numbers]
    return value
