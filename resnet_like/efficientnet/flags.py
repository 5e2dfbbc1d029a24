"""The flags of `efficientnet`: those of NVIDIA's trainer, and a few of our own."""

import enum
from collections.abc import Mapping
from typing import Any

from estimator_harness import Flags, UsageError, flag, trains

SAVED_MODEL = "savedmodel"

Optimizer = enum.Enum("Optimizer", ["sgd", "momentum", "rmsprop", "adam", "adamw"])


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
    use_ema: bool = flag(False, "Predict and export with the averaged weights.")
    predict_only: bool = flag(False, "The same as --mode=predict.", replayed=False, rare=True)
    predict_img_dir: str = flag("/infer_data", "Its images, at any depth.", replayed=False)
    predict_ckpt: str | None = flag(None, "A folder, prefix or SavedModel. Unset: model_dir.", replayed=False)
    predict_img_size: int = flag(224, "Unset: --eval_img_size.", minimum=8, rare=True)
    predict_batch_size: int = flag(32, "Images in one pass.", minimum=1, rare=True)


def runs_training_steps(flags: Mapping[str, Any]) -> bool:
    """Returns whether the launch updates weights. `--mode=inference_benchmark` is a benchmark that does not."""
    return trains(flags) and flags["mode"] != "inference_benchmark"
