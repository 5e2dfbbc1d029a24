"""Keeps copies of evaluated checkpoints: the top few in `best/`, and all of them in `periodical/`."""

import math

from estimator_harness.api.workload import Goal
from estimator_harness.base import strict_json
from estimator_harness.base.errors import UsageError
from estimator_harness.base.paths import AnyPath
from estimator_harness.run_folder import checkpoints
from estimator_harness.run_folder.checkpoints import Checkpoint
from estimator_harness.run_folder.storage import files

BEST = "best"
PERIODICAL = "periodical"
RANKING_FILE = "best_checkpoints"


def ranking(model_dir: AnyPath) -> dict[str, float]:
    """Returns the goal metric's value for each checkpoint in `best/`, by the checkpoint's name."""
    path = model_dir / BEST / RANKING_FILE
    stored = strict_json.read_object(path)
    try:
        return {name: float(value) for name, value in stored.items()}
    except (TypeError, ValueError, OverflowError):
        raise UsageError(f"{path} must map names to numbers. Repair it, or move it away.") from None


def keep_periodical(checkpoint: Checkpoint) -> None:
    """Copies the checkpoint to `periodical/`."""
    checkpoint.copy_to(checkpoint.folder / PERIODICAL)


def keep_if_best(checkpoint: Checkpoint, value: float, goal: Goal, size: int) -> None:
    """Copies the checkpoint to `best/` if `value` is among the `size` best, and deletes the copy that it displaces.

    The call is safe to repeat after a kill at any point.
    """
    if not size or math.isnan(value):
        return
    folder = checkpoint.folder / BEST
    before = ranking(checkpoint.folder)
    candidates = {**before, checkpoint.name: value}
    # The sort is stable, so a new checkpoint must be strictly better to displace another.
    winners = sorted(candidates, key=lambda name: goal.score(candidates[name]), reverse=True)
    del winners[max(size, len(before)) :]  # A smaller size than an earlier launch's deletes nothing.
    after = {name: candidates[name] for name in candidates if name in winners}
    if checkpoint.name in after:
        checkpoint.copy_to(folder)  # Even a copy with the same value is replaced: the step may be retrained.
    if after == before:
        return
    for kept in checkpoints.in_folder(folder):
        if kept.name in before and kept.name not in after:
            kept.delete()
    # The ranking is written last, so that a repeated call still knows which copies it may delete.
    files.write(folder / RANKING_FILE, strict_json.to_json(after, indent=3))
