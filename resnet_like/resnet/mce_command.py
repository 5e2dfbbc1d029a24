"""The `score mce` command. It reads its checkpoint as a workload does, and so takes flags from the run's record."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from estimator_harness import Command, Flags, Schedule, Settings, Workload, flag, lazy, train
from resnet_like.flags import Pixels
from resnet_like.resnet.flags import Network
from resnet_like.resnet.original.flags import IgnoredNetwork
from resnet_like.resnet.workload import CLASSIFIER_BIAS, is_optimizer_slot


class Corruptions(Flags):
    """Corrupted images"""

    label_file: str = flag("./label.txt", "The classes' folder names, one a line.", replayed=False)
    label_offset: int = flag(1, "The label of its first line. Unset: as in training, or 1.", minimum=0)
    num_classes: int = flag(1001, "Unset: the checkpoint's.", minimum=1)
    image_size: int = flag(224, "The side that every image has.", minimum=8)
    batch_size: int = flag(128, "Images in one pass.", minimum=1, inherited=False)
    preprocessing_type: str = flag("imagenet", "Whose standardization of colours to use.")
    robustness_type: str = flag("ce", "The corruption error.", choices=("ce",))
    gpu_index: str = flag("0", no_effect="one GPU is used, which CUDA_VISIBLE_DEVICES can choose")


class Places(Flags):
    """Places"""

    data_dir: str = flag("./imagenet-C", "Holds <corruption>/<1 to 5>/<class>/.")
    model_dir: str = flag("tmp/tfmodel/", "A checkpoint's folder or prefix.")
    dry_run: bool = flag(False, "Check the flags, the images and the checkpoint, and score nothing.")


class _Action(Flags):
    """Action"""

    mce: bool = flag(True, replayed=False)


def build() -> Command:
    summary = "The mean corruption error of a resnet checkpoint on ImageNet-C."
    return Command(summary=summary, flags=(Places, Corruptions, Pixels, Network, IgnoredNetwork), run=_run)


def _run(settings: Settings) -> None:
    given = {name: value for name, value in settings.items() if settings.was_given(name)}
    for name in ("gpu_index", "logit_type", "arc_s", "arc_m"):  # They have had their line.
        given.pop(name, None)
    workload = Workload(
        name="score mce",
        flags=(Corruptions, Pixels, Network, _Action),
        defaults={"data_format": "channels_first"},
        model_fn=lazy("resnet_like.resnet.mce:model_fn"),
        data=lazy("resnet_like.resnet.mce:open_data"),
        schedule=lambda settings, data: Schedule(0),
        training_only=is_optimizer_slot,
        modes={"mce": lazy("resnet_like.resnet.mce:score")},
        reads_from=lambda settings: str(settings.model_dir),
        flags_of_checkpoint=_classes,
    )
    train(workload, **{**dataclasses.asdict(Places.of(settings)), **given})


def _classes(shapes: Mapping[str, Sequence[int]]) -> dict[str, Any]:
    return {"num_classes": shapes[CLASSIFIER_BIAS][0]} if CLASSIFIER_BIAS in shapes else {}
