"""Summarizes the durations of timed steps."""

from collections.abc import Sequence


def latency_percentiles(seconds: Sequence[float], ranks: Sequence[int]) -> dict[int, float]:
    """Returns each percentile in `ranks` of the durations, in milliseconds, with linear interpolation.

    >>> latency_percentiles([0.1, 0.2, 0.3], ranks=(50, 75))
    {50: 200.0, 75: 250.0}
    """
    import numpy as np  # Importing the harness must not load NumPy, so that `--help` is quick.

    return {rank: float(np.percentile(1000 * np.array(seconds), rank)) for rank in ranks}
