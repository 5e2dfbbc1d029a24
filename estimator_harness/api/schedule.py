"""The schedule of a run. Epochs are converted to steps only here, and every target is an absolute step."""

import bisect
import itertools
import math
from collections.abc import Collection, Container, Iterable
from dataclasses import dataclass
from fractions import Fraction

from estimator_harness.base.errors import UsageError


def _exact(number: float | Fraction) -> Fraction:
    """Returns `number` as the exact fraction of its decimal form. In binary floats, 100 * 0.29 falls short of 29."""
    return Fraction(str(number))


@dataclass(frozen=True)
class Epochs:
    """Converts between epochs and global steps.

    Epoch k ends at step ⌊k · examples / batch_size⌋, so a batch may hold examples of two epochs.
    """

    examples: int
    """The number of examples in the training set."""
    batch_size: int
    """The global batch size, summed over all replicas."""

    def step_at(self, epochs: float | Fraction) -> int:
        """Returns the step at which that many epochs have ended. The number may have a fraction.

        >>> [Epochs(examples=32, batch_size=15).step_at(epoch) for epoch in (1, 2, 7.5)]
        [2, 4, 16]
        """
        return math.floor(_exact(epochs) * self.examples / self.batch_size)

    def finished_by(self, step: int) -> int:
        """Returns the number of whole epochs that have ended at `step`."""
        return ((step + 1) * self.batch_size - 1) // self.examples

    def containing(self, step: int) -> int:
        """Returns the epoch, counted from 1, that `step` belongs to."""
        return self.finished_by(max(step, 1) - 1) + 1


def check_batch_fits(batch_size: int, examples: int, flag: str) -> None:
    """Refuses a batch that is larger than the training set. The message names `flag` as the cause."""
    if batch_size > examples:
        raise UsageError(
            f"--{flag}={batch_size} is larger than the training set, which has {examples} examples. "
            f"Use --{flag}={examples} or less."
        )


def refine_cycles(cycles: Iterable[int], train_epochs: int, ratio_fine_eval: float) -> list[int]:
    """Splits each cycle that ends after the share `ratio_fine_eval` of the training into single epochs.

    >>> refine_cycles([4, 4, 2], train_epochs=10, ratio_fine_eval=0.7)
    [4, 1, 1, 1, 1, 1, 1]
    """
    last_coarse_epoch = int(train_epochs * ratio_fine_eval)  # In floats, so that old command lines keep their cycles.
    refined: list[int] = []
    end = 0
    for length in cycles:
        end += length
        refined += [1] * length if end > last_coarse_epoch else [length]
    return refined


def remaining_cycles(cycles: Iterable[int], epochs_done: int) -> list[int]:
    """Returns the lengths of the cycles that remain after `epochs_done` epochs, the first of which may be partial.

    >>> remaining_cycles([4, 4, 2], epochs_done=5)
    [3, 2]
    """
    ends = [end for end in itertools.accumulate(cycles) if end > epochs_done]
    return [end - start for start, end in itertools.pairwise([epochs_done, *ends])]


@dataclass(frozen=True)
class Schedule:
    """How many steps a run trains in all, and at which steps it evaluates and saves.

    All steps are values of the global step, so a resumed launch uses the same schedule. The last step is always
    evaluated, and every evaluated step is saved, unless `evaluates` or `saves` turns that off.
    """

    total_steps: int
    """The global step at which the run is complete. With 0, the launch only evaluates its checkpoint."""
    eval_steps: Collection[int] = ()
    """The steps after which the model is evaluated, besides the last step."""
    save_steps: Container[int] = ()
    """The steps after which a checkpoint is saved, besides the evaluated steps.

    `--save_checkpoints_steps` replaces these steps if it is set.
    """
    keeps_every: int | None = None
    """An interval in steps. The checkpoint of each multiple is never deleted, not even by a later launch."""
    stop_threshold: float | None = None
    """A value of the goal metric. The run ends at the first evaluation that reaches it."""
    epochs: Epochs | None = None
    """The size of an epoch, which lets the progress display count in epochs."""
    evaluates: bool = True
    """Whether the run evaluates at all. If false, not even the last step is evaluated."""
    saves: bool = True
    """Whether the run saves checkpoints. If false, it saves only when a signal stops it."""
    best_elsewhere: float | None = None
    """The goal metric of a best checkpoint that is kept outside the harness. Only a better one enters `best/`."""

    @classmethod
    def in_epochs(
        cls,
        epochs: Epochs,
        *,
        train_epochs: int,
        epochs_between_evals: int = 1,
        ratio_fine_eval: float = 1.0,
        save_checkpoints_epochs: float = 0.0,
        max_train_steps: int | None = None,
        stop_threshold: float | None = None,
    ) -> "Schedule":
        """Returns a schedule that is laid out in epochs. Training runs in cycles, and each ends with an evaluation.

        Args:
            epochs: The size of the training set and of the global batch.
            train_epochs: The number of epochs in the whole run.
            epochs_between_evals: The length of a cycle, in epochs. The last cycle may be shorter.
            ratio_fine_eval: The share of the run after which every epoch is evaluated. A cycle that ends after this
                share is split into single epochs, so 1 splits none.
            save_checkpoints_epochs: The number of epochs between further checkpoints, counted from the start of each
                cycle. With 0, only the evaluated steps are saved.
            max_train_steps: A step at which the run ends even if epochs remain, or None for no such limit.
            stop_threshold: The value of the goal metric that ends the run early, or None to train to the end.
        """
        whole, rest = divmod(train_epochs, epochs_between_evals)
        cycles = refine_cycles([epochs_between_evals] * whole + [rest] * bool(rest), train_epochs, ratio_fine_eval)
        borders = [0, *itertools.accumulate(cycles)]
        total = epochs.step_at(train_epochs)
        if max_train_steps is not None:
            total = min(total, max_train_steps)
        return cls(
            total_steps=total,
            eval_steps=frozenset(step for step in map(epochs.step_at, borders) if 0 < step <= total),
            save_steps=_SavesWithinCycles(epochs, tuple(borders), _exact(save_checkpoints_epochs)),
            stop_threshold=stop_threshold,
            epochs=epochs,
        )

    def evaluates_at(self, step: int) -> bool:
        """Returns whether `step` is the last step or one of `eval_steps`, whatever `evaluates` says."""
        return step == self.total_steps or step in self.eval_steps


@dataclass(frozen=True)
class _SavesWithinCycles(Container[int]):
    """The steps at which `interval` more epochs have passed, counted from the start of each cycle."""

    _epochs: Epochs
    _borders: tuple[int, ...]
    _interval: Fraction

    def __contains__(self, step: object) -> bool:
        if not self._interval or not isinstance(step, int):
            return False
        position = Fraction(step * self._epochs.batch_size, self._epochs.examples)
        cycle_start = self._borders[bisect.bisect_right(self._borders, position) - 1]
        next_save = cycle_start + math.ceil((position - cycle_start) / self._interval) * self._interval
        return self._epochs.step_at(next_save) == step
