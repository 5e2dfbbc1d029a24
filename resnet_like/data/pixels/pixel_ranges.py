"""Chooses the one range by which all of a run's 16-bit and 32-bit images are scaled to 8 bits."""

import json
from collections.abc import Iterable

import numpy as np

from estimator_harness import AnyPath, Settings, UsageError, read_json, tell, warn
from resnet_like.data.images import Extents, LabelledImages
from resnet_like.data.pixels.high_bit_depth import PixelRange
from resnet_like.data.record import FULL, Record, Scaling

RANGE_FILE = "pixel_range.json"
"""The file beside the shards in which `prepare images` records the range that it applied."""

_LEAST_SHARE = 1 / 8
"""Images that together use less than this fraction of a range count as having lost their contrast."""
_FEWEST_LEVELS = 4


def choose_scaling(settings: Settings, training: LabelledImages | None, prepared: PixelRange | None = None) -> Scaling:
    """Returns the scaling for this launch.

    In order of precedence, it comes from `--pixel_range`, the checkpoint's run, the prepared shards, or the training
    images.
    """
    record, flagged = Record.of(settings), PixelRange(*settings.pixel_range) if settings.pixel_range else None
    is_deep = training is not None and len(training.extents) > 0
    scaling: Scaling = None
    if flagged and settings.was_given("pixel_range"):
        if training and record.is_old and is_deep and "pixel_range" not in settings.allow_changes:
            raise UsageError(
                f"--pixel_range={flagged} would change how this run scales its images. Use another --model_dir, "
                "or accept the change with --allow_changes=pixel_range."
            )
        scaling = flagged
    elif record.exists and (record.scaling != FULL or is_deep or not training):
        scaling = record.scaling
    elif training and is_deep and not prepared:
        # A range that the user did not give was inherited from the checkpoint of a warm start.
        scaling = flagged if flagged and _suits(flagged, training.extents) else find_scaling(training)
    if prepared and isinstance(scaling, PixelRange) and scaling != prepared:
        raise UsageError(
            f"The shards in --data_dir were prepared with --pixel_range={prepared}, and this run uses {scaling}. "
            f"Prepare them again with --pixel_range={scaling}."
        )
    return prepared or scaling


def find_scaling(training: LabelledImages) -> Scaling:
    """Returns the scaling that suits the training images, or None if all of them have 8 bits.

    If the images fill the full range of their file type, that range is kept, so that ordinary pictures look as they do
    in a viewer.
    """
    extents = training.extents
    if not len(extents):
        return None
    if _fills_full_range(extents):
        return FULL
    found = _range_of(extents)
    spans = (extents.high - extents.low)[extents.high > extents.low]
    if spans.size and np.quantile(spans, 0.9) * 255 < _FEWEST_LEVELS * (found.white - found.black):
        raise UsageError(
            f"The training images hold values from {found.black:g} to {found.white:g}, and each uses so little of that "
            "range that it would become one grey. Bring them to one scale, or choose with --pixel_range=BLACK,WHITE."
        )
    tell(f"Scaling the images that have more than 8 bits by --pixel_range={found}, found in the training images.")
    return found


def check_scaling(scaling: Scaling, splits: Iterable[LabelledImages]) -> None:
    """Refuses images whose contrast the scaling would destroy, or only warns if the run was trained that way."""
    deep = [images for images in splits if len(images.extents)]
    if isinstance(scaling, PixelRange):
        for images in deep:
            _check_is_inside(scaling, images.extents)
    elif deep and not _fills_full_range(extents := deep[0].extents):
        found = _range_of(extents)
        problem = f"The images that have more than 8 bits hold values from {found.black:g} to {found.white:g}"
        if scaling == FULL:
            warn(
                f"{problem}, and lose their contrast, because this run scales them by their file type's full range. "
                "To keep the contrast, train a new run in another --model_dir."
            )
        else:
            raise UsageError(
                f"{problem}, and the run has no range for scaling them, as it was not trained on such images. "
                f"Name the values of black and white, as in --pixel_range={found}."
            )


def prepared_range(data_dir: AnyPath) -> PixelRange | None:
    """Returns the range that `prepare images` applied to the shards in `data_dir`, if it recorded one."""
    if not (path := data_dir / RANGE_FILE).is_file():
        return None
    match read_json(path):
        case {"black": int(black) | float(black), "white": int(white) | float(white)} if black < white:
            return PixelRange(float(black), float(white))
    raise UsageError(f'{path} must hold a range such as {{"black": 0, "white": 4095}}. Correct it, or remove it.')


def range_file_text(pixel_range: PixelRange) -> str:
    return json.dumps(pixel_range._asdict()) + "\n"


def _check_is_inside(pixel_range: PixelRange, extents: Extents) -> None:
    is_varied = extents.high > extents.low
    lost = np.count_nonzero(is_varied & ((extents.most <= pixel_range.black) | (extents.least >= pixel_range.white)))
    problem = (
        f"{lost} of {len(extents)} image(s) lie wholly outside --pixel_range={pixel_range}, so they become plain black "
        "or white."
    )
    if 2 * lost > len(extents):
        raise UsageError(f"{problem} Check the images, or give their own range: --pixel_range={_range_of(extents)}.")
    if lost:
        warn(problem)


def _fills_full_range(extents: Extents) -> bool:
    kinds = (extents[extents.full_scale == scale] for scale in np.unique(extents.full_scale))
    return all(_suits(PixelRange(0.0, kind.full_scale[0]), kind) for kind in kinds)


def _suits(pixel_range: PixelRange, extents: Extents) -> bool:
    """Returns whether the range neither clips the images nor leaves them without contrast."""
    (low, high), span = _bulk_of(extents), pixel_range.white - pixel_range.black
    is_inside = low >= pixel_range.black - span / 20 and high <= pixel_range.white + span / 20
    return is_inside and (high == low or high - low >= _LEAST_SHARE * span)


def _range_of(extents: Extents) -> PixelRange:
    """Returns the least and the greatest value, leaving out those that lie far from the bulk, as hot pixels do."""
    low, high = _bulk_of(extents)
    values = np.concatenate([extents.least, extents.low, extents.high, extents.most])
    near = values[(values >= 2 * low - high) & (values <= 2 * high - low)]
    black, white = float(near.min()), float(near.max())
    return PixelRange(black, white if white > black else black + 1)


def _bulk_of(extents: Extents) -> tuple[float, float]:
    """Returns the interval that holds nearly all values. It ignores a few blank frames, and one image in a hundred."""
    varied = extents[extents.high > extents.low]
    usual = varied if 2 * len(varied) > len(extents) else extents
    low, high = np.quantile(usual.low, 0.01, method="lower"), np.quantile(usual.high, 0.99, method="higher")
    return (float(low), float(high)) if high > low else (float(usual.least.min()), float(usual.most.max()))
