"""Detects validation images that are also training images, which inflate the validation score."""

import numpy as np
from numpy.typing import NDArray

from estimator_harness import UsageError, warn
from resnet_like.data.images import LabelledImages
from resnet_like.data.record import NO_RECORD, Record

_MOST_SHARED = 0.05


def check_overlap(
    validation: LabelledImages, training: NDArray[np.int64], *, is_allowed: bool, record: Record = NO_RECORD
) -> int:
    """Returns the number of validation images that are also training images, and warns if there are any.

    `training` holds the pixel digests of the training images. An overlap of more than 5% raises `UsageError`, unless it
    is allowed or the run has already accepted it.
    """
    shared = np.flatnonzero(np.isin(validation.pictures, training))
    if not shared.size:
        return 0
    problem = (
        f"{shared.size} of the {len(validation)} validation images ({shared.size / len(validation):.1%}) are also "
        f"training images, which inflates the score. The first is {validation.describe(int(shared[0])).rstrip(',')}."
    )
    if shared.size > _MOST_SHARED * len(validation) and not (is_allowed or record.accepted_overlap(shared.size)):
        raise UsageError(
            f"{problem} Remove them from one split, or accept the overlap with --allow_validation_overlap."
        )
    warn(problem)
    return shared.size
