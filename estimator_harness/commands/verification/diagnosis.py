"""Compares the unbroken run with the killed one, and says why they differ."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from estimator_harness.base.paths import AnyPath
from estimator_harness.commands.verification.probe_files import ProbeLog
from estimator_harness.run_folder.checkpoints import Checkpoint


class Difference(NamedTuple):
    step: int
    text: str


def tensor_count(checkpoint: Checkpoint) -> int:
    return len(tf.train.list_variables(str(checkpoint.prefix)))


def first_difference(first: Checkpoint, second: Checkpoint) -> Difference | None:
    """Describes the first tensor that differs between two checkpoints, or returns None if they are bit-identical."""
    if not (found := differing_tensors(first.prefix, second.prefix)):
        return None
    return Difference(
        first.step, f"At step {first.step}, {len(found)} of {tensor_count(first)} tensors differ; first {found[0]}."
    )


def differing_tensors(*prefixes: AnyPath) -> list[str]:
    """Returns the name of each tensor that differs between two checkpoints, with the size of the difference."""
    readers = [tf.train.load_checkpoint(str(prefix)) for prefix in prefixes]
    names = sorted({name for reader in readers for name in reader.get_variable_to_shape_map()})
    found = []
    for name in names:
        if not all(reader.has_tensor(name) for reader in readers):
            found.append(f"{name}, which only one run has")
            continue
        a, b = (np.asarray(reader.get_tensor(name)) for reader in readers)
        if a.shape != b.shape or (a.tolist() != b.tolist() if a.dtype == object else a.tobytes() != b.tobytes()):
            is_measurable = a.shape == b.shape and a.dtype.kind in "fiu"
            found.append(f"{name}, by up to {np.abs(a.astype(float) - b).max():.3g}" if is_measurable else name)
    return found


def likely_cause(
    step: int, resumed_from: int, unbroken: ProbeLog, killed: ProbeLog, resumed: ProbeLog, doubt: str | None
) -> str:
    """Returns the likeliest reason why the two runs' checkpoints of `step` differ, with its fix.

    `doubt` is the reason that the resumed launch gave for not being exact, if it gave one.
    """
    if step == 0:
        return "an unseeded initializer, since the runs differ before any step. Seed it from params.seed."
    if at := _first_other_batch(unbroken, killed, up_to=step):
        return (
            f"input that does not repeat: two fresh launches got different batches at step {at}. Look for the clock, "
            "os.urandom, a library's own generator, and threads that race."
        )
    if step <= resumed_from:
        return (
            "a kernel or Python function that does not repeat, since the runs differ before the kill, on equal "
            "batches. Seed any generator in a py_func, and try --inter_op_parallelism_threads=1."
        )
    if doubt:
        return f"{doubt}."
    if at := _first_other_batch(unbroken, resumed, up_to=step):
        return (
            f"input with a state of its own: the resumed launch got another batch at step {at}. "
            "Make `load` depend only on its example and its key."
        )
    return (
        "state that no checkpoint holds, since the batches were equal, such as an object of another library. "
        "Keep it in a global variable, or derive it from the step."
    )


def _first_other_batch(unbroken: ProbeLog, other: ProbeLog, up_to: int) -> int | None:
    steps = (step for step in sorted(other.batches) if step <= up_to)
    return next((step for step in steps if other.batches[step] != unbroken.batches.get(step)), None)
