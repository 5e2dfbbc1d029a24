"""Seeds, saves and separates the generators that TensorFlow's graph seed does not reach: Python's and NumPy's."""

import contextlib
import importlib
import numbers
import random
import time
from collections.abc import Iterator
from typing import Any

from estimator_harness.base.import_hooks import after_import
from estimator_harness.hardware import generator_routing as routing

_IMPORTED_AT = time.time()
_clock_seeds: list[object] = []


def seed_python(seed: int) -> None:
    """Seeds `random` and NumPy. Users' code draws from both, and Keras and `tf.layers` initializers from `random`."""
    import numpy as np

    random.seed(seed)
    np.random.seed(divmod(seed, 2**32))


def seed_process(seed: int) -> None:
    """Seeds the global generators as `seed_python` does, and also those that are later made or seeded without a seed.

    Each of the latter, such as `np.random.default_rng()`, gets another stream, in the order of their making. Temporary
    names, `uuid`, `secrets`, `os.urandom` and forked children stay as they are. This function does not import NumPy.
    """
    routing.install()
    routing.shared.seed, routing.shared.unseeded_count = seed, 0
    routing.shared.python.seed(seed)
    after_import("numpy.random", lambda _: routing.shared.numpy.seed(divmod(seed, 2**32)))
    routing.seed_watchers[:] = [_note_seed]
    _clock_seeds.clear()


def generator_states() -> dict[str, Any]:
    """Returns the states of the calling thread's global generators, as plain data that `==` can compare."""
    generators = _in_force()
    return {
        "python": generators.python.getstate(),
        "numpy": _with_lists(generators.numpy.get_state(legacy=False)),
        "unseeded": generators.unseeded_count,
    }


def set_generator_states(states: dict[str, Any]) -> None:
    """Puts back what `generator_states` returned."""
    import numpy as np

    generators = _in_force()
    generators.python.setstate(states["python"])
    if (kind := states["numpy"]["bit_generator"]) != type(np.random.get_bit_generator()).__name__:
        np.random.set_bit_generator(getattr(np.random, kind)(0))
    generators.numpy.set_state(states["numpy"])
    generators.unseeded_count = states["unseeded"]


@contextlib.contextmanager
def kept_generators() -> Iterator[None]:
    """Leaves the global generators afterwards as they were before."""
    states = generator_states()
    try:
        yield
    finally:
        set_generator_states(states)


def own_generators(seed: object) -> contextlib.AbstractContextManager[None]:
    """Returns a context manager inside which `random` and `np.random` draw from private streams, on this thread only.

    The streams continue each time that it is entered. Generators that are made inside it without a seed follow from
    `seed` too, and `generator_states` and `set_generator_states` then refer to the private streams.

    Args:
        seed: An integer of any size, a text, or a tuple of those.
    """
    routing.install()
    return routing.OwnGenerators(seed)


def seeded_from_the_clock() -> bool:
    """Returns whether, since `seed_process`, the time was given to `random.seed`, `Random` or `np.random.seed`."""
    return bool(_clock_seeds)


def looks_like_the_clock(seed: object) -> bool:
    """Returns whether `seed` is a time in this process's life, in seconds or a fraction, whole or cut to 32 bits."""
    if not isinstance(seed, numbers.Real) or not 10**6 < seed < 10**20:  # type: ignore[operator]
        return False
    value, first, last = float(seed), _IMPORTED_AT - 2, time.time() + 2
    if any(first <= value / per_second <= last for per_second in (1, 1e2, 1e3, 1e6, 1e9)):
        return True
    # Only the last two seconds count here, or else one seed in a few thousand would match by chance.
    return any(value < size and (time.time() * 1e3 - value) % size < 2e3 for size in (2**31, 2**32, 2**32 - 1))


def _note_seed(seed: object) -> None:
    # Inside private streams, seeds are often drawn at random, so one of the many would match by chance.
    if routing.in_force() is routing.shared and looks_like_the_clock(seed):
        _clock_seeds[:] = [seed]


def _in_force() -> routing.Generators:
    routing.install()
    importlib.import_module("numpy.random")
    return routing.in_force()


def _with_lists(state: Any) -> Any:
    if isinstance(state, dict):
        return {name: _with_lists(part) for name, part in state.items()}
    return state.tolist() if hasattr(state, "tolist") else state
