"""The flags of `efficientnet`: those of NVIDIA's trainer, and a few of our own."""

import dataclasses
import enum
from collections.abc import Mapping
from typing import Any

from estimator_harness import Flags, Settings, UsageError, flag

SAVED_MODEL = "savedmodel"
COMMON_DEFAULTS = {"model_dir": "/results/", "data_dir": "/data/"}
ALIASES = {"intraop_threads": "intra_op_parallelism_threads", "interop_threads": "inter_op_parallelism_threads"}

Optimizer = enum.Enum("Optimizer", ["sgd", "momentum", "rmsprop", "adam", "adamw"])

_MODES = ("train", "training_benchmark", "train_and_eval", "eval", "evaluate", "predict", "inference_benchmark")
_NEVER_USED = "the original trainer never used it either"
_NO_DALI = "the input pipeline is tf.data, and not DALI"
_OURS = ("predict_only", "use_ema")


class Network(Flags):
    """Network"""

    # A resume compares what these two say, and not how they are spelled.
    cfg: str | None = flag(
        None, "b0 to b7, v2-s, or a file such as config/efficientnet_v1/b0_cfg.py.", network=True, on_resume="free"
    )
    mparams: str | None = flag(None, "Overrides of its keys: key=value,... or a .yaml.", network=True, on_resume="free")
    num_classes: int | None = flag(None, "Unset: from --mparams, the data or --cfg.", minimum=1, on_resume="fixed")
    mean_subtract_in_dpipe: bool = flag(
        False, "With rescale_input=0, subtract ImageNet's mean.", network=True, rare=True
    )
    standardize_in_dpipe: bool = flag(False, "With rescale_input=0, divide by its deviation.", network=True, rare=True)
    data_format: str = flag(
        "channels_first", choices=("channels_first", "channels_last"), no_effect="TensorFlow picks the layout"
    )
    run_eagerly: bool = flag(False, no_effect="an Estimator always runs a graph")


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
    use_ema: bool = flag(False, "Predict and export with the averaged weights.")


class Training(Flags):
    """Training"""

    train_img_size: int = flag(224, "The images' side, in the last stage.", minimum=8)
    train_batch_size: int = flag(32, "A micro-batch of one rank.", minimum=1, on_resume="fixed", per_replica=True)
    grad_accum_steps: int = flag(1, "Micro-batches in each update.", minimum=1, maximum=2048)
    max_epochs: int = flag(300, "In all, earlier launches included.", minimum=1)
    steps_per_epoch: int | None = flag(None, "In micro-batches. Unset: one pass over the images.", minimum=1, rare=True)
    train_num_examples: int = flag(1281167, "Images that count as an epoch. Unset: those found.", minimum=1, rare=True)
    n_stages: int = flag(1, "Stages of growing images and augmentation.", minimum=1)
    base_img_size: int = flag(128, "The side that they grow from.", minimum=8, rare=True)
    base_mixup: float = flag(0.0, "--mixup_alpha in the first stage.", minimum=0, rare=True)
    base_cutmix: float = flag(0.0, "--cutmix_alpha in the first stage.", minimum=0, rare=True)
    base_randaug_mag: float = flag(5.0, "--raug_magnitude in the first stage.", minimum=0, rare=True)

    def __post_init__(self) -> None:
        if self.max_epochs < self.n_stages:
            raise UsageError(f"--max_epochs={self.max_epochs} is too few for --n_stages={self.n_stages}. Raise it.")
        if self.steps_per_epoch and self.steps_per_epoch < self.grad_accum_steps:
            raise UsageError(
                f"--steps_per_epoch={self.steps_per_epoch} counts micro-batches, and one update takes "
                f"--grad_accum_steps={self.grad_accum_steps} of them. Raise it."
            )


class Optimization(Flags):
    """Optimization"""

    optimizer: Optimizer = flag(Optimizer.rmsprop, "As in Keras.", on_resume="fixed")
    momentum: float = flag(0.9, "For momentum and rmsprop.", minimum=0, maximum=1, rare=True)
    nesterov: bool = flag(False, "For momentum.", rare=True)
    decay: float = flag(0.9, "Of rmsprop's mean square; 0 means 0.9.", minimum=0, maximum=1, rare=True)
    opt_epsilon: float = flag(0.001, "For rmsprop, adam and adamw.", minimum=0, rare=True)
    beta_1: float = flag(0.9, "For adam and adamw.", minimum=0, maximum=0.999999, rare=True)
    beta_2: float = flag(0.999, "For adam and adamw.", minimum=0, maximum=0.999999, rare=True)
    weight_decay: float = flag(5e-6, "The factor of the L2 term; for adamw, the share lost per update.", minimum=0)
    label_smoothing: float = flag(0.1, "Share of the target spread over all classes.", minimum=0, maximum=1)
    moving_average_decay: float = flag(0.0, "Above 0, keeps an average of the weights.", minimum=0, maximum=1)
    grad_clip_norm: float = flag(
        0.0, "Most that the gradients' global norm may be; 0 is no limit.", minimum=0, rare=True
    )
    lr_init: float = flag(0.008, "The peak rate for a global batch of 128.", minimum=0)
    lr_decay: str = flag("exponential", "After the warm-up.", choices=("exponential", "cosine", "linearcosine"))
    lr_decay_rate: float = flag(0.97, "For exponential.", minimum=0, rare=True)
    lr_decay_epochs: float = flag(2.4, "Its period.", minimum=1e-6, rare=True)
    lr_warmup_epochs: int = flag(5, "Linear ramp from 0.", minimum=0)
    lookahead: bool = flag(False, no_effect=_NEVER_USED)
    hvd_fp16_compression: bool = flag(True, no_effect="gradients are always averaged in float32")


class Augmentation(Flags):
    """Augmentation"""

    augmenter_name: str = flag("autoaugment", "Which one.", choices=("autoaugment", "randaugment", "none", "None", ""))
    autoaugmentation_name: str = flag("v0", "AutoAugment's policy.", choices=("v0", "simple", "test"), rare=True)
    raug_num_layers: int = flag(2, "RandAugment's operations per image.", minimum=0, rare=True)
    raug_magnitude: float = flag(10.0, "The level of RandAugment's operations.", minimum=0, rare=True)
    cutout_const: float | None = flag(
        None, "Half the cutout at level 10. Unset: 100, or 40 in RandAugment.", minimum=0, rare=True
    )
    translate_const: float | None = flag(
        None, "The shift at level 10. Unset: 250, or 100 in RandAugment.", minimum=0, rare=True
    )
    mixup_alpha: float = flag(0.0, "0 is off.", minimum=0)
    cutmix_alpha: float = flag(0.0, "0 is off.", minimum=0)
    defer_img_mixing: bool = flag(False, no_effect="images are always mixed on the device that trains")
    dataset: str = flag("ImageNet", no_effect=_NEVER_USED)
    disable_map_parallelization: bool = flag(False, no_effect="the input pipeline's memory is bounded as it is")
    train_use_dali: bool = flag(False, no_effect=_NO_DALI)
    eval_use_dali: bool = flag(False, no_effect=_NO_DALI)
    index_file: str | None = flag(None, no_effect=_NO_DALI)


class Evaluation(Flags, on_resume="free"):
    """Evaluation, and --mode=predict"""

    eval_img_size: int = flag(224, "The images' side, also in exports.", minimum=8, on_resume="tracked")
    eval_batch_size: int = flag(100, "For each rank.", minimum=1)
    num_epochs_between_eval: int = flag(1, "In train_and_eval.", minimum=1, rare=True)
    intratrain_eval_using_ema: bool = flag(
        True, "Validate, and rank, by the averaged weights.", on_resume="tracked", rare=True
    )
    skip_eval: bool = flag(False, "Leave the closing evaluation out.", rare=True)
    n_repeat_eval: int = flag(1, "Passes with the raw weights in eval mode.", minimum=1, rare=True)
    eval_num_examples: int = flag(50000, minimum=1, no_effect="every validation image is evaluated once")
    predict_only: bool = flag(False, "The same as --mode=predict.", replayed=False, rare=True)
    predict_img_dir: str = flag("/infer_data", "Its images, at any depth.", replayed=False)
    predict_ckpt: str | None = flag(None, "A folder, prefix or SavedModel. Unset: model_dir.", replayed=False)
    predict_img_size: int = flag(224, "Unset: --eval_img_size.", minimum=8, rare=True)
    predict_batch_size: int = flag(32, "Images in one pass.", minimum=1, rare=True)


class Logging(Flags, on_resume="free"):
    """Log"""

    log_filename: str = flag("log.json", "The DLLL file, from the current folder.", replayed=False)
    log_dir: str | None = flag(None, "Receives params.yaml. Unset: model_dir.", replayed=False, rare=True)
    log_steps: int = flag(100, "Micro-batches between throughput records.", minimum=1)
    time_history: bool = flag(True, "Write those records.", rare=True)
    metrics: tuple[str, ...] = flag(
        ("accuracy", "top_5"), "Those in the log's summaries.", choices=("accuracy", "acc", "top_1", "top_5"), rare=True
    )
    enable_tensorboard: bool = flag(False, no_effect="TensorBoard's events are always written")
    tb_write_model_weights: bool = flag(False, no_effect="weights are not drawn as images")


GROUPS = (Network, Mode, Training, Optimization, Augmentation, Evaluation, Logging)
ORIGINAL_NAMES = (
    *(field.name for group in GROUPS for field in dataclasses.fields(group) if field.name not in _OURS),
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


def trains(flags: Mapping[str, Any]) -> bool:
    reads = flags["eval_only"] or flags["export_only"] or flags["predict_only"]
    return not (reads or flags["mode"] == "inference_benchmark")
