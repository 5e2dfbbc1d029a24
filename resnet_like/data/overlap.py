"""Counts the validation images that are also training images, and so flatter the score."""

import numpy as np
from numpy.typing import NDArray

from estimator_harness import UsageError, warn
from resnet_like.data.images import LabelledImages
from resnet_like.data.record import NO_RECORD, Record

_MOST_SHARED = 0.05


def check_overlap(
    validation: LabelledImages, training: NDArray[np.int64], *, is_allowed: bool, record: Record = NO_RECORD
) -> int:
    """Returns their number. `training` holds the `pictures` of the training images."""
    shared = np.flatnonzero(np.isin(validation.pictures, training))
    if not shared.size:
        return 0
    problem = (
        f"{shared.size} of the {len(validation)} validation images ({shared.size / len(validation):.1%}) are also "
        f"training images, which inflates the score. The first is {validation.describe(int(shared[0])).rstrip(',')}."
    )
    if shared.size > _MOST_SHARED * len(validation) and not (is_allowed or record.accepted_overlap(shared.size)):
        raise UsageError(f"{problem} Remove them from one split, or go on knowingly with --allow_validation_overlap.")
    warn(problem)
    return shared.size
