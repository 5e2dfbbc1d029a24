"""The flags, spellings and defaults that exist only for the command lines of NVIDIA's trainer."""

import dataclasses
from typing import Any

from estimator_harness import Flags, Settings, flag
from resnet_like.efficientnet.flags import Augmentation, Evaluation, Network, Optimization, Training

SAVED_MODEL = "savedmodel"
COMMON_DEFAULTS = {"model_dir": "/results/", "data_dir": "/data/"}
ALIASES = {"intraop_threads": "intra_op_parallelism_threads", "interop_threads": "inter_op_parallelism_threads"}

_MODES = ("train", "training_benchmark", "train_and_eval", "eval", "evaluate", "predict", "inference_benchmark")
_NEVER_USED = "the original trainer never used it either"
_NO_DALI = "the input pipeline is tf.data, and not DALI"
_ADDED_FLAGS = ("predict_only", "use_ema")


class Mode(Flags, on_resume="free"):
    """Mode and files"""

    mode: str = flag("train_and_eval", "What to do.", choices=_MODES)
    resume_checkpoint: bool = flag(
        True, "Go on from the newest checkpoint, and do not start afresh.", replayed=False, rare=True
    )
    enable_checkpoint_saving: bool = flag(True, "If off, only a signal causes a save.", rare=True)
    save_checkpoint_freq: int = flag(5, "Epochs between the checkpoints that are never deleted.", minimum=1)
    export_SavedModel: bool = flag(False, f"Write model_dir/{SAVED_MODEL} at the end.", replayed=False)
    weights_format: str = flag("ckpt", "What evaluation loads.", choices=("ckpt", "saved_model"), rare=True)


class Logging(Flags, on_resume="free"):
    """Log"""

    log_filename: str = flag("log.json", "The DLLL file, from the current folder.", replayed=False)
    log_dir: str | None = flag(None, "Receives params.yaml. Unset: model_dir.", replayed=False, rare=True)
    log_steps: int = flag(100, "Micro-batches between throughput records.", minimum=1)
    time_history: bool = flag(True, "Write those records.", rare=True)
    metrics: tuple[str, ...] = flag(
        ("accuracy", "top_5"), "Those in the log's summaries.", choices=("accuracy", "acc", "top_1", "top_5"), rare=True
    )


class Ignored(Flags):
    """Ignored flags"""

    data_format: str = flag(
        "channels_first", choices=("channels_first", "channels_last"), no_effect="TensorFlow picks the layout"
    )
    run_eagerly: bool = flag(False, no_effect="an Estimator always runs a graph")
    lookahead: bool = flag(False, no_effect=_NEVER_USED)
    hvd_fp16_compression: bool = flag(True, no_effect="gradients are always averaged in float32")
    defer_img_mixing: bool = flag(False, no_effect="images are always mixed on the device that trains")
    dataset: str = flag("ImageNet", no_effect=_NEVER_USED)
    disable_map_parallelization: bool = flag(False, no_effect="the input pipeline's memory is bounded as it is")
    train_use_dali: bool = flag(False, no_effect=_NO_DALI)
    eval_use_dali: bool = flag(False, no_effect=_NO_DALI)
    index_file: str | None = flag(None, no_effect=_NO_DALI)
    eval_num_examples: int = flag(50000, minimum=1, no_effect="every validation image is evaluated once")
    enable_tensorboard: bool = flag(False, no_effect="TensorBoard's events are always written")
    tb_write_model_weights: bool = flag(False, no_effect="weights are not drawn as images")


GROUPS = (Network, Mode, Training, Optimization, Augmentation, Evaluation, Logging)
ORIGINAL_NAMES = (
    *(
        field.name
        for group in (*GROUPS, Ignored)
        for field in dataclasses.fields(group)
        if field.name not in _ADDED_FLAGS
    ),
    *("model_dir", "data_dir", "use_xla", "use_amp", "memory_limit", "seed", "benchmark", *ALIASES),
)


def implied(settings: Settings) -> dict[str, dict[str, Any]]:
    by_mode = {"predict": "predict_only", "inference_benchmark": "benchmark"}
    only_exports = settings.skip_eval and (settings.export_SavedModel or settings.export_dir)
    by_mode |= dict.fromkeys(("eval", "evaluate"), "export_only" if only_exports else "eval_only")
    exports = settings.export_SavedModel and not (
        settings.mode == "predict" or settings.predict_dir or settings.predict_only
    )
    return {
        "mode": {by_mode[settings.mode]: True} if settings.mode in by_mode else {},
        "predict_dir": {"predict_only": True} if settings.predict_dir else {},
        "export_SavedModel": {"export_dir": settings.model_dir} if exports else {},
    }
