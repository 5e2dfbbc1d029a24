"""What a workload prints on stdout, where its users' scripts read it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from estimator_harness.base.strict_json import to_json


class Log:
    """Override what you need. As it is, it prints only the results of `--eval_only` and `--benchmark`, as JSON."""

    def __init__(self, params: Any) -> None:
        self.params = params

    def begin(self, earlier_rows: Callable[[], Sequence[Mapping[str, Any]]]) -> None:
        """Before a training launch's first step. `earlier_rows()` reads `metrics.jsonl`, which may be long."""

    def step(self, step: int, loss: float, seconds: float) -> None:
        """After each training step. The first of a run is number 1."""

    def row(self, row: Mapping[str, Any]) -> None:
        """For each new row of `metrics.jsonl` during training."""

    def end(self) -> None:
        """The run is complete, also if it was so before this launch."""

    def evaluation(self, row: Mapping[str, Any]) -> None:
        """The result of a launch that only evaluates."""
        print(to_json(row), flush=True)

    def benchmark(self, results: Mapping[str, float], seconds: Sequence[float]) -> None:
        """`seconds` holds the time of each step after the warm-up."""
        print(to_json(results), flush=True)
