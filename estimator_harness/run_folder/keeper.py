"""Copies of evaluated checkpoints: the top few in `best/`, and all in `periodical/`."""

import math
from pathlib import Path

from estimator_harness.run_folder import checkpoints, files
from estimator_harness.run_folder.checkpoints import Checkpoint
from estimator_harness.workload import Goal

BEST = "best"
PERIODICAL = "periodical"
RANKING_FILE = "best_checkpoints"


def ranking(model_dir: Path) -> dict[str, float]:
    """The names of the checkpoints in `best/`, with their metric."""
    return {name: float(value) for name, value in files.read_json_object(model_dir / BEST / RANKING_FILE).items()}


def keep_periodical(checkpoint: Checkpoint) -> None:
    checkpoint.copy_to(checkpoint.folder / PERIODICAL)


def keep_if_best(checkpoint: Checkpoint, value: float, goal: Goal, size: int) -> None:
    """Safe to repeat after a kill at any point."""
    if not size or math.isnan(value):
        return
    folder = checkpoint.folder / BEST
    before = ranking(checkpoint.folder)
    candidates = {**before, checkpoint.name: value}
    # The sort is stable, so a newcomer must be strictly better to displace another.
    winners = sorted(candidates, key=lambda name: goal.score(candidates[name]), reverse=True)
    del winners[max(size, len(before)) :]  # A smaller size than an earlier launch's deletes nothing.
    after = {name: candidates[name] for name in candidates if name in winners}
    if after == before:
        return
    if checkpoint.name in after:
        checkpoint.copy_to(folder)
    files.write_text(folder / RANKING_FILE, files.to_json(after, indent=3))
    for kept in checkpoints.in_folder(folder):
        if kept.name in before and kept.name not in after:
            kept.delete()
