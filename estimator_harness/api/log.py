"""The base class for what a workload prints on stdout, where its users' scripts read it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from estimator_harness.base.strict_json import to_json


class Log:
    """Prints a workload's progress and results on stdout. Subclass it to use a format of your own.

    The harness calls the methods on rank 0. The base class prints only the results of `--eval_only` and `--benchmark`,
    as JSON.

    Attributes:
        params: The launch's `Params`, without the entries that only a `model_fn` or a job receives.
    """

    def __init__(self, params: Any) -> None:
        self.params = params

    def begin(self, earlier_rows: Callable[[], Sequence[Mapping[str, Any]]]) -> None:
        """Is called before the first step of a training launch.

        Args:
            earlier_rows: A function without arguments that reads the rows of `metrics.jsonl`, which may be many.
        """

    def step(self, step: int, loss: float, seconds: float) -> None:
        """Is called after each training step.

        Args:
            step: The number of steps that the run has made, which is 1 after its first step.
            loss: The step's training loss.
            seconds: The time that the step took.
        """

    def row(self, row: Mapping[str, Any]) -> None:
        """Is called during training with each new row of `metrics.jsonl`, of training or of evaluation.

        The row of an evaluation that this launch computed has an attribute `returned`, which is the object that
        `Workload.evaluator` returned. It can carry values that must not be stored, such as timings.
        """

    def end(self) -> None:
        """Is called when the run is complete, even if it was already complete before this launch."""

    def evaluation(self, row: Mapping[str, Any]) -> None:
        """Is called with the row of metrics of a launch that only evaluates. By default it prints the row as JSON.

        The row of an evaluation that this launch computed has an attribute `returned`, which is the object that
        `Workload.evaluator` returned. It can carry values that must not be stored, such as timings.
        """
        print(to_json(row), flush=True)

    def benchmark(self, results: Mapping[str, float], seconds: Sequence[float]) -> None:
        """Is called at the end of a benchmark. By default it prints the results as JSON.

        Args:
            results: The benchmark's figures, by name.
            seconds: The time of each step after the warm-up.
        """
        print(to_json(results), flush=True)
