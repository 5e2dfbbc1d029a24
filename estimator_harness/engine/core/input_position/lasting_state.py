"""Makes what an input leaves in the user's objects independent of how far its threads have read ahead."""

import contextlib
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from estimator_harness.engine.core.python_state import digests
from estimator_harness.engine.core.python_state.tracking import PythonState

_MOST_COPIED_BYTES = 2**30
_SECONDS_FOR_AN_ELEMENT = 30


class LastingState:
    """The objects that outlive an input's graph.

    Two kinds of change repeat. An input that is read to its end has always made the same ones. And lists and arrays
    that a generator has shuffled by its first element, and only reorders from then on, get that first order back.
    """

    def __init__(self, roots: Mapping[str, object]) -> None:
        self.others: PythonState | None = None
        """What the call's other code reaches, which the input must not change. Without it, no change is allowed."""
        self.is_closed = False
        self._state = PythonState(roots, only_named_globals=True)
        self._first_orders: dict[int, tuple[Any, Any]] = {}
        self._turn = threading.Lock()

    def note_first_element(self) -> None:
        if self.others is not None and not self._first_orders:
            changed = self._state.changed_objects()
            if sum(each.nbytes for each in changed if type(each) is np.ndarray) <= _MOST_COPIED_BYTES:
                self._first_orders = {id(each): (each, each.copy()) for each in changed if _has_an_order(each)}

    def making_an_element(self) -> contextlib.AbstractContextManager[Any]:
        return self._turn if self._first_orders else contextlib.nullcontext()

    def has_changed(self) -> bool:
        return bool(self._state.changed_objects())

    def repeats(self, *, is_read_to_the_end: bool) -> bool:
        with self._between_elements() as is_still:
            changed = self._state.changed_objects()
            if self.others is None or any(map(self.others.reaches, changed)):
                return not changed
            return is_read_to_the_end or (is_still and all(map(self._is_only_reordered, changed)))

    def close(self) -> None:
        """Puts the first orders back. The input's threads may outlast the session, so its generators end here."""
        with self._between_elements():
            self.is_closed = bool(self._first_orders)
            for owner, order in self._first_orders.values():
                if self._is_only_reordered(owner):
                    owner[:] = order

    @contextlib.contextmanager
    def _between_elements(self) -> Iterator[bool]:
        is_held = self._turn.acquire(timeout=_SECONDS_FOR_AN_ELEMENT)
        try:
            yield is_held
        finally:
            if is_held:
                self._turn.release()

    def _is_only_reordered(self, owner: Any) -> bool:
        if id(owner) not in self._first_orders:
            return False
        return bool(np.array_equal(*map(_sorted_items, self._first_orders[id(owner)])))


def _has_an_order(value: Any) -> bool:
    return type(value) is list or (type(value) is np.ndarray and value.ndim > 0 and value.flags.writeable)


def _sorted_items(items: Any) -> Any:
    if type(items) is list or items.dtype.hasobject:
        return np.sort(np.fromiter(map(id, items if type(items) is list else items.flat), np.uint64))
    return np.sort(items if items.ndim == 1 else digests.row_hashes(items))
