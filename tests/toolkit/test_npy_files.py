import gc
import io
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from estimator_harness import load_array


def test_threads_can_load_at_once(tmp_path):
    """A collection that yields to another thread in the middle of a header is what breaks `numpy.load`."""
    np.save(path := tmp_path / "a.npy", np.arange(6).reshape(2, 3))

    def total(depth):
        return total(depth - 1) if depth else int(load_array(path).sum())

    thresholds = gc.get_threshold()
    gc.callbacks.append(lambda *_: time.sleep(0))
    gc.set_threshold(3, 10**6, 10**6)
    try:
        with ThreadPoolExecutor(4) as pool:
            totals = list(pool.map(total, [0, 1, 2, 3] * 50))
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.pop()
    assert totals == [15] * 200


def test_a_pickle_is_refused():
    np.save(content := io.BytesIO(), np.array([{}]))
    with pytest.raises(ValueError, match="allow_pickle"):
        load_array(io.BytesIO(content.getvalue()))
