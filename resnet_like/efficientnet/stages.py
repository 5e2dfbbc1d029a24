"""Progressive training: the image size and the strength of augmentation in each stage of a run."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from resnet_like.efficientnet.flags import Augmentation, Training


class Stage(NamedTuple):
    """The settings of one stage. Each field is a number, or a tensor in the result of `stage_at`."""

    first_step: Any
    side: Any
    magnitude: Any
    mixup_alpha: Any
    cutmix_alpha: Any


def stages_of(flags: Mapping[str, Any], epoch_steps: int) -> list[Stage]:
    training, augmentation = Training.of(flags), Augmentation.of(flags)
    count, growth = training.n_stages, training.train_img_size - training.base_img_size
    ramps = (
        (training.base_randaug_mag, augmentation.raug_magnitude),
        (training.base_mixup, augmentation.mixup_alpha),
        (training.base_cutmix, augmentation.cutmix_alpha),
    )
    return [
        Stage(
            number * (training.max_epochs // count) * epoch_steps,
            training.base_img_size + growth * (number + 1) // count,
            *(last if number == count - 1 else first + (last - first) * number / (count - 1) for first, last in ramps),
        )
        for number in range(count)
    ]


def stage_at(step: Any, stages: Sequence[Stage]) -> Stage:
    """Returns the stage of the tensor `step`, so that one graph trains all stages.

    A field that is the same in all stages stays a Python number.
    """
    import tensorflow as tf

    number = tf.reduce_sum(tf.cast(tf.constant([stage.first_step for stage in stages], tf.int64) <= step, tf.int32)) - 1
    types = (tf.int64, tf.int32, tf.float64, tf.float32, tf.float32)
    return Stage(
        *(
            values[0] if len(set(values)) == 1 else tf.gather(tf.constant(values, dtype), number)
            for values, dtype in zip(zip(*stages, strict=True), types, strict=True)
        )
    )
