"""Step arithmetic. Epochs become steps here and nowhere else, and every target is an absolute step."""

import bisect
import itertools
import math
from collections.abc import Collection, Container, Iterable
from dataclasses import dataclass
from fractions import Fraction

from estimator_harness.base.errors import UsageError


def _exact(number: float | Fraction) -> Fraction:
    # The decimal that the user typed: as binary floats, 100 * 0.29 falls short of 29.
    return Fraction(str(number))


@dataclass(frozen=True)
class Epochs:
    """Epoch k ends at step ⌊k · examples / batch_size⌋; batches cross epoch borders."""

    examples: int
    batch_size: int

    def step_at(self, epochs: float | Fraction) -> int:
        """
        >>> [Epochs(examples=32, batch_size=15).step_at(epoch) for epoch in (1, 2, 7.5)]
        [2, 4, 16]
        """
        return math.floor(_exact(epochs) * self.examples / self.batch_size)

    def finished_by(self, step: int) -> int:
        """The number of whole epochs that have ended at `step`."""
        return ((step + 1) * self.batch_size - 1) // self.examples

    def containing(self, step: int) -> int:
        """The epoch, counted from 1, that `step` belongs to."""
        return self.finished_by(max(step, 1) - 1) + 1


def check_batch_fits(batch_size: int, examples: int, flag: str) -> None:
    if batch_size > examples:
        raise UsageError(
            f"--{flag}={batch_size} is larger than the training set, which has {examples} examples. "
            f"Use --{flag}={examples} or less."
        )


def refine_cycles(cycles: Iterable[int], train_epochs: int, ratio_fine_eval: float) -> list[int]:
    """Cuts each cycle that ends after that share of the training into single epochs.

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
    """
    >>> remaining_cycles([4, 4, 2], epochs_done=5)
    [3, 2]
    """
    ends = [end for end in itertools.accumulate(cycles) if end > epochs_done]
    return [end - start for start, end in itertools.pairwise([epochs_done, *ends])]


@dataclass(frozen=True)
class Schedule:
    """How long to train in all, and when to evaluate and save on the way.

    The last step is evaluated too, and every evaluated step is saved.
    """

    total_steps: int
    eval_steps: Collection[int] = ()
    save_steps: Container[int] = ()
    keeps_every: int | None = None
    """Checkpoints at multiples of this step are never pruned, also not by later launches."""
    stop_threshold: float | None = None
    """End at the first evaluation whose goal metric reaches this."""
    epochs: Epochs | None = None
    """Lets the progress display count in epochs."""
    evaluates: bool = True
    """If false, no step is evaluated."""
    saves: bool = True
    """If false, only a signal causes a save."""
    best_elsewhere: float | None = None
    """The goal metric of a checkpoint that the harness does not keep. Only a better one enters `best/`."""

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
