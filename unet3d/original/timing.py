"""The throughput and latency figures that the benchmarks of NVIDIA's two trainers report."""

import itertools
import time
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np

from estimator_harness import latency_percentiles

_Input = TypeVar("_Input")
_Z_SCORES = {90: 1.645, 95: 1.960, 99: 2.576}
"""The two-sided z-score of each confidence level in percent. The levels also serve as percentiles."""


def time_calls(call: Callable[[_Input], object], inputs: Iterable[_Input], warmup: int, timed: int) -> list[float]:
    """Calls `call` on each input, and returns the seconds that each call after the warm-up took."""
    seconds = []
    for each in itertools.islice(inputs, warmup + timed):
        began = time.perf_counter()
        call(each)
        seconds.append(time.perf_counter() - began)
    return seconds[warmup:]


def timing_figures(mode: str, seconds: Sequence[float], batch_size: int, *, mean_of_rates: bool) -> dict[str, float]:
    """Returns the throughput in samples per second, and the mean and percentiles of the latency in milliseconds.

    With `mean_of_rates`, the throughput is the mean of each step's rate, and not the rate at the mean latency.
    """
    milliseconds = 1000 * np.array(seconds)
    throughput = np.mean(1000 * batch_size / milliseconds) if mean_of_rates else 1000 * batch_size / milliseconds.mean()
    return {
        f"throughput_{mode}": float(throughput),
        f"latency_{mode}_mean": float(milliseconds.mean()),
        **{f"latency_{mode}_{rank}": value for rank, value in latency_percentiles(seconds, list(_Z_SCORES)).items()},
    }


def timing_figures_of_2020(mode: str, seconds: Sequence[float], batch_size: int) -> dict[str, float]:
    """Returns the figures of UNet3D's 2020 revision, with confidence bounds of the mean in place of percentiles."""
    throughput, mean, *_ = timing_figures(mode, seconds, batch_size, mean_of_rates=True).values()
    error = 1000 * float(np.std(seconds)) / len(seconds) ** 0.5
    bounds = {f"Latency_{mode} {level}%:": mean + z * error for level, z in _Z_SCORES.items()}
    return {f"throughput_{mode}": throughput, f"latency_{mode}:": mean, **bounds}
