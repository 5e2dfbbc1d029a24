"""The part that holds the numbers in an array."""

from typing import Any

import numpy as np

from estimator_harness.engine.core.python_state import digests
from estimator_harness.engine.core.python_state.part import Building, Describing, Part, Unsaved
from estimator_harness.engine.core.python_state.sequences import find

_COPIED_BYTES = 2**16
_NARROWEST_ROW = 16


class Numbers(Part):
    """A large array is saved as the hashes of its rows and the rows that are new, so a shuffle takes little room."""

    def __init__(self, owner: Any, path: str) -> None:
        super().__init__(owner, path)
        self.array = np.asarray(owner)
        self._copy: Any = None
        self._rows: Any = None

    def remember(self) -> None:
        self._fingerprint = digests.Fingerprint(self.array)
        if self.array.nbytes <= _COPIED_BYTES:
            self._copy = self.array.copy()
        elif self.array.ndim and self.array.nbytes >= _NARROWEST_ROW * len(self.array):
            self._rows = digests.row_hashes(self.array) if digests.is_read_in_full(self.array) else None

    def change(self, describer: Describing) -> Any:
        return self.relative(self.array, describer) if self._fingerprint.has_changed() else None

    def relative(self, array: Any, describer: Describing) -> dict[str, Any]:
        """Describes `array`, which may be another one, with the help of this one's baseline."""
        is_alike = array.size and (array.dtype, array.shape[1:]) == (self.array.dtype, self.array.shape[1:])
        if self._rows is None or not is_alike or not digests.is_read_in_full(array):
            return whole(array, describer)
        hashes = digests.row_hashes(array)
        new = np.flatnonzero(find(hashes, self._rows) < 0)
        if len(new) > len(array) // 2:
            return whole(array, describer)
        describer.spend(hashes.nbytes + len(new) * (array.nbytes // len(array)))
        return {"hashes": hashes, "new_at": new, "new_rows": array[new]}

    def restore(self, change: Any, builder: Building, present: Any) -> None:
        if change is None and not self._fingerprint.has_changed():
            return
        if change is not None:
            content = self.content_of(change)
        elif self._rows is not None:
            content = self.content_of({"hashes": self._rows, "new_at": [], "new_rows": self.array[:0]})
        else:
            content = self._copy
        if content is None or (content.dtype, content.shape) != (self.array.dtype, self.array.shape):
            raise Unsaved("is not the array that it was in the earlier launch")
        if self.array.flags.writeable:
            self.array[...] = content
        elif self.array.tobytes() != content.tobytes():
            raise Unsaved("has changed, and is read-only")

    def content_of(self, change: Any) -> Any:
        """Returns the array that `relative` described. Its old rows come from this array, in whatever order it is."""
        if "whole" in change:
            return change["whole"].copy(order="K")
        places = find(change["hashes"], digests.row_hashes(self.array))
        places[change["new_at"]] = 0
        if (places < 0).any():
            raise Unsaved("holds other rows than it did in the earlier launch")
        content = self.array[places]
        content[change["new_at"]] = change["new_rows"]
        return content


def whole(array: Any, describer: Describing) -> dict[str, Any]:
    describer.spend(array.nbytes)
    return {"whole": array.copy(order="K")}
