"""`resnet` as a workload. NumPy, Pillow and TensorFlow load only when they are needed, so that `--help` is quick."""

from collections.abc import Sequence
from typing import Any

from estimator_harness import (
    Data,
    Epochs,
    Export,
    Goal,
    Schedule,
    Settings,
    WarmStart,
    Workload,
    lazy,
    warn,
)
from resnet_like.resnet import flags
from resnet_like.resnet.data_files import find_files
from resnet_like.resnet.log_lines import HookLines


def build() -> Workload:
    return Workload(
        name="resnet",
        summary="Train a ResNet on image folders or TFRecord shards.",
        flags=(flags.Input, flags.Network, flags.Length, flags.Optimization, flags.Logging),
        defaults=flags.COMMON_DEFAULTS,
        aliases=flags.COMMON_SHORT_NAMES,
        implied=_implied,
        model_fn=lazy("resnet_like.resnet.model:model_fn"),
        check=find_files,
        data=lazy("resnet_like.resnet.data:open_data"),
        schedule=_schedule,
        goal=Goal("accuracy"),
        training_only=_is_optimizer_slot,
        warm_start=_warm_start,
        exports=_exports,
        log=HookLines,
    )


def _implied(settings: Settings) -> dict[str, dict[str, Any]]:
    return {"dtype": {"use_amp": True, "loss_scale": 128}} if settings.dtype == "fp16" else {}


def _schedule(settings: Settings, data: Data) -> Schedule:
    length = flags.Length.of(settings)
    if length.train_epochs == 0:
        return Schedule(total_steps=0)
    if (length.stop_threshold or 0) > 1:
        warn(f"--stop_threshold={length.stop_threshold} is never reached, as accuracy runs from 0 to 1.")
    return Schedule.in_epochs(
        Epochs(data.facts["train_examples"], length.batch_size),
        train_epochs=length.train_epochs,
        epochs_between_evals=length.epochs_between_evals,
        ratio_fine_eval=length.ratio_fine_eval,
        save_checkpoints_epochs=length.save_checkpoints_epochs,
        max_train_steps=length.max_train_steps,
        stop_threshold=length.stop_threshold,
    )


def _is_optimizer_slot(name: str) -> bool:
    return name.endswith("/Momentum")


def _warm_start(settings: Settings) -> WarmStart | None:
    network = flags.Network.of(settings)

    def loads(name: str) -> bool:
        is_classifier = "dense" in name and "se_block" not in name
        is_statistic = name.endswith(("/moving_mean", "/moving_variance"))
        return not (is_classifier or _is_optimizer_slot(name) or (is_statistic and network.legacy_quirks))

    path = network.pretrained_model_checkpoint_path
    return WarmStart(path, loads, flag="pretrained_model_checkpoint_path") if path else None


def _exports(settings: Settings, data: Data) -> Sequence[Export]:
    from resnet_like.resnet.exports import exports

    return exports(settings, data.facts["validation_images"])
