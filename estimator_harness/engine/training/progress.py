"""How training is going: a live bar in a terminal, plain lines in a pipe."""

import sys
import time

from rich.console import Console
from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as RichProgress

from estimator_harness.api.schedule import Epochs, Schedule
from estimator_harness.base import console
from estimator_harness.planning.plan import Plan
from estimator_harness.run_folder import metrics

_SECONDS_BETWEEN_LINES = 30.0
_SMOOTHING = 0.9


def position(schedule: Schedule, step: int) -> str:
    steps = _step_of_total(schedule, step)
    if not (epochs := schedule.epochs):
        return steps
    return f"{_epoch_of_total(epochs, schedule, step)}  {steps}"


def milestone(schedule: Schedule, step: int) -> str:
    """`position`, short enough for a line of results: the epoch if `step` ends one, and else the step."""
    epochs = schedule.epochs
    if epochs and epochs.step_at(epochs.containing(step)) == step:
        return _epoch_of_total(epochs, schedule, step)
    return _step_of_total(schedule, step)


def _step_of_total(schedule: Schedule, step: int) -> str:
    return f"step {step}/{schedule.total_steps}"


def _epoch_of_total(epochs: Epochs, schedule: Schedule, step: int) -> str:
    return f"epoch {epochs.containing(step)}/{epochs.containing(schedule.total_steps)}"


def describe_results(row: metrics.Row) -> str:
    return "  ".join(f"{name} {float(value):.4f}" for name, value in metrics.scalars(row).items())


class Progress:
    def __init__(self, plan: Plan) -> None:
        self._schedule = plan.schedule
        self._batch_size = plan.data.batch_size
        self._first_step = plan.first_step
        self._step_seconds = 0.0
        self._warm_since = 0.0
        self._last_line = -_SECONDS_BETWEEN_LINES
        self._bar = RichProgress(
            BarColumn(bar_width=None),
            TextColumn("{task.description}", markup=False),
            console=Console(stderr=True, soft_wrap=True),
            transient=True,
            refresh_per_second=4,
            # rich would move a piped stdout over to the terminal.
            redirect_stdout=sys.stdout.isatty(),
            disable=not console.shows_progress_bar(),
        )
        self._task = self._bar.add_task("starting", total=self._schedule.total_steps, completed=plan.first_step)

    def __enter__(self) -> "Progress":
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def step_done(self, step: int, loss: float, seconds: float) -> None:
        now = time.monotonic()
        text = f"{position(self._schedule, step)}  loss {loss:.3f}"
        warm_steps = step - self._first_step - 1  # The first step also optimizes the graph.
        if warm_steps:
            kept = min(_SMOOTHING, 1 - 1 / warm_steps)
            self._step_seconds = kept * self._step_seconds + (1 - kept) * seconds
            left = (now - self._warm_since) / warm_steps * (self._schedule.total_steps - step)
            rate = self._batch_size / self._step_seconds
            text += f"  {rate:.{2 if rate < 10 else 0}f} examples/s  {console.duration(left)} left"
        else:
            self._warm_since = now
        self._bar.update(self._task, completed=step, description=text)
        is_due = now - self._last_line >= _SECONDS_BETWEEN_LINES or step == self._schedule.total_steps
        if self._bar.disable and is_due:
            self._last_line = now
            console.tell(text)

    def evaluating(self, step: int) -> None:
        self._bar.update(self._task, description=f"{position(self._schedule, step)}  evaluating")
