"""What the record of a classifier's checkpoint says about the data that it was trained on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Final, Literal, NamedTuple

from estimator_harness import Settings
from resnet_like.data.pixels.high_bit_depth import PixelRange

FULL: Final = "full"
Scaling = PixelRange | Literal["full"] | None
"""How images of more than 8 bits are scaled: by a range, or by their file type's. None means that there were none."""

OVERLAP = "validation_overlap"


class LabelRange(NamedTuple):
    lowest: int
    highest: int


@dataclass(frozen=True)
class Record:
    details: Mapping[str, Any]
    exists: bool = False

    @classmethod
    def of(cls, settings: Settings) -> "Record":
        return cls(settings.trained_on, settings.has_record)

    @property
    def is_old(self) -> bool:
        """Tells whether an original trainer made the run, or a version that did not record its preprocessing."""
        return self.exists and "pixel_range" not in self.details

    @property
    def names(self) -> Sequence[str]:
        """The classes' names, by the network's labels."""
        return list(self.details.get("class_names", ()))

    @property
    def label_range(self) -> LabelRange | None:
        """The network's labels that the data had."""
        return LabelRange(*self.details["label_range"]) if self.details.get("label_range") else None

    @property
    def label_offset(self) -> int | None:
        """The number that was taken off the labels in the shards."""
        return self.details.get("label_offset")

    @property
    def scaling(self) -> Scaling:
        recorded = self.details.get("pixel_range", FULL if self.exists else None)
        return PixelRange(*recorded) if isinstance(recorded, list | tuple) else FULL if recorded else None

    def accepted_overlap(self, count: int) -> bool:
        """Tells whether the run has already had this many validation images among its training images."""
        return self.is_old or count <= (self.details.get(OVERLAP) or 0)


NO_RECORD = Record({})
