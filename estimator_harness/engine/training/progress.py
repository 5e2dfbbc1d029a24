"""Shows the progress of training: a live bar in a terminal, and plain lines in a pipe."""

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
    """Returns the position of `step` as text, such as "epoch 2/4  step 130/400", without epochs if there are none."""
    steps = _step_of_total(schedule, step)
    if not (epochs := schedule.epochs):
        return steps
    return f"{_epoch_of_total(epochs, schedule, step)}  {steps}"


def short_position(schedule: Schedule, step: int) -> str:
    """Returns the position for a line of results: the epoch if `step` ends one, and otherwise the step."""
    epochs = schedule.epochs
    if epochs and epochs.step_at(epochs.containing(step)) == step:
        return _epoch_of_total(epochs, schedule, step)
    return _step_of_total(schedule, step)


def _step_of_total(schedule: Schedule, step: int) -> str:
    return f"step {step}/{schedule.total_steps}"


def _epoch_of_total(epochs: Epochs, schedule: Schedule, step: int) -> str:
    return f"epoch {epochs.containing(step)}/{epochs.containing(schedule.total_steps)}"


def describe_results(row: metrics.Row) -> str:
    """Returns the scalar metrics of `row` as one line of names and values."""
    return "  ".join(f"{name} {float(value):.4f}" for name, value in metrics.scalars(row).items())


def describe_setup(plan: Plan) -> str:
    """Returns the devices, precision, batch size and seed as text, such as "on the CPU, with batch 8 and seed 0"."""
    settings = plan.settings
    kind, replicas = "GPU" if settings.num_gpus else "CPU", settings.replica_count
    several = f"{replicas} {kind} {'ranks' if plan.invocation.rank_count > 1 else 'devices'}"
    devices = several if replicas > 1 else f"the {kind}"
    precision = f" in {settings.amp_dtype}" if settings.use_amp and settings.amp_dtype != "float32" else ""
    return f"on {devices}{precision}, with batch {plan.data.batch_size} and seed {settings.seed}"


class Progress:
    """Shows the step, loss, speed and remaining time on stderr, within its `with` block."""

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
            decay = min(_SMOOTHING, 1 - 1 / warm_steps)
            self._step_seconds = decay * self._step_seconds + (1 - decay) * seconds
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

    def show_evaluation(self, step: int) -> None:
        self._bar.update(self._task, description=f"{position(self._schedule, step)}  evaluating")
