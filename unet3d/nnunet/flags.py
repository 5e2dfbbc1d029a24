"""The flags of `nnunet`."""

from typing import Any

from estimator_harness import Flags, Settings, UsageError, flag
from unet3d import flags as shared
from unet3d.nnunet.original.flags import EARLIER_DEFAULTS
from unet3d.volumes.options import CROPS

AUGMENTATIONS = ("zoom", "flip", "noise", "blur", "brightness")
ORIGINAL_MEAN = "original_mean_dice"
COMMON_DEFAULTS = {"model_dir": "/results", "data_dir": "/data", "keep_checkpoint_max": 2, "num_best_ckpt_to_keep": 1}


class Mode(Flags, on_resume="free"):
    """Mode"""

    exec_mode: str = flag("train", "What to do.", choices=("train", "evaluate", "predict", "export"))
    resume_training: bool = flag(False, shared.RESUME_HELP, replayed=False)
    ckpt_dir: str | None = flag(None, "The checkpoint folder. Unset: ckpt/ in model_dir.", replayed=False)
    ckpt_strategy: str = flag("last_and_best", "What to keep.", choices=("last_and_best", "last_only", "none"))
    saved_model_dir: str | None = flag(None, "Evaluate or predict with this SavedModel.", replayed=False)
    save_preds: bool = flag(False, "Write each prediction's probabilities as .npy.", replayed=False)
    validate: bool = flag(False, "After --exec_mode=export, evaluate the SavedModel.", replayed=False)
    revision: str = flag("latest", "Whose defaults and recipe.", choices=("latest", "earlier"), on_resume="tracked")


class Planning(Flags):
    """Plan"""

    task: str | None = flag(None, "Decathlon task. Unset: by the raw folder's name, else 01.", on_resume="free")
    dim: int = flag(3, "Spatial axes of the network.", minimum=2, maximum=3, network=True)
    patch_size: tuple[int, ...] = flag((), "Along Z,Y,X, or Y,X. Unset: from the plan.", minimum=1, network=True)
    spacings: tuple[float, ...] = flag((), "Voxel size, likewise. Unset: from the plan.", minimum=1e-9, network=True)
    crop: str | None = flag(
        None,
        "Crop each case to its nonzero or its positive voxels. Unset: nonzero, or none if that would drop labels.",
        choices=CROPS,
        on_resume="fixed",
    )
    legacy_quirks: bool = flag(False, "Preprocess raw cases as the original does, with its faults.", on_resume="fixed")

    def __post_init__(self) -> None:
        for name, values in (("patch_size", self.patch_size), ("spacings", self.spacings)):
            if values and len(values) != self.dim:
                raise UsageError(f"--{name} has {len(values)} numbers, and --dim={self.dim} needs {self.dim}.")


class Network(Flags):
    """Network"""

    norm: str = flag("instance", "Normalization.", choices=("instance", "batch", "group", "none"), network=True)
    negative_slope: float = flag(0.01, "Of the leaky ReLU.", minimum=-1, maximum=1, network=True)
    deep_supervision: bool = flag(False, "Train two more heads, on coarser levels.", on_resume="fixed")


class Sampling(Flags):
    """Sampling"""

    nfolds: int = flag(5, "Folds of the cross-validation.", minimum=1, on_resume="fixed")
    fold: int = flag(0, "The one that is held out.", minimum=0, on_resume="fixed")
    batch_size: int = flag(
        2, "Patches in 3D, slices in 2D, for each rank.", minimum=1, on_resume="fixed", per_replica=True
    )
    nvol: int = flag(2, "In 2D, the volumes that a batch comes from.", minimum=1, per_replica=True)
    oversampling: float = flag(0.33, "The chance that a patch is aimed at an object.", minimum=0, maximum=1)
    augmentations: tuple[str, ...] = flag(AUGMENTATIONS, "Those in use; may be empty.", choices=AUGMENTATIONS)

    def __post_init__(self) -> None:
        shared.check_fold(self.fold, self.nfolds, "nfolds")


class Training(Flags):
    """Training"""

    epochs: int = flag(1000, "In all, with those before a resume.", minimum=1)
    steps_per_epoch: int | None = flag(None, "Unset: one pass over the training cases.", minimum=1)
    skip_eval: int = flag(0, "Validate only after later epochs than this.", minimum=0)
    optimizer: str = flag("adam", choices=("sgd", "adam", "radam"), on_resume="fixed")
    lookahead: bool = flag(False, "Wrap the optimizer in Lookahead.", on_resume="fixed")
    learning_rate: float = flag(0.0003, "The base rate.", minimum=0)
    momentum: float = flag(0.99, "For sgd.", minimum=0, maximum=1)
    weight_decay: float = flag(0.0001, "The factor of the L2 term.", minimum=0)
    scheduler: str = flag("cosine_annealing", choices=("none", "poly", "cosine", "cosine_annealing"))
    end_learning_rate: float = flag(0.00001, "For poly.", minimum=0)
    cosine_annealing_first_cycle_steps: int = flag(4096, "Each further cycle is twice as long.", minimum=1)
    cosine_annealing_peak_decay: float | None = flag(None, "Scales each new peak. Unset: 1.", minimum=0, maximum=1)
    loss_batch_reduction: bool = flag(True, "Take the Dice loss over the whole batch.")
    loss_include_background: bool = flag(False, "Class 0 joins the Dice loss.")


def goal_metric(settings: Settings) -> str:
    """A run whose record names no metric has ranked `best/` by the original's figure, so it goes on doing so."""
    return str(settings.trained_on.get("ranked_by", ORIGINAL_MEAN)) if settings.trained_on else "mean_dice"


def implied(settings: Settings) -> dict[str, dict[str, Any]]:
    found = shared.implied_modes(settings)
    if settings.exec_mode == "export":
        found["exec_mode"]["export_dir"] = settings.model_dir
    if settings.output_dir and not (settings.predict_dir or settings.validate):
        found["output_dir"] = {"save_preds": settings.predict_only or settings.exec_mode in ("predict", "export")}
    if settings.ckpt_strategy != "last_and_best":
        found["ckpt_strategy"] = {"num_best_ckpt_to_keep": 0}
    if settings.revision == "earlier":
        found["revision"] = {name: value for name, value in EARLIER_DEFAULTS.items() if not settings.was_given(name)}
    if settings.benchmark:
        last, warmup = ({**settings, **found.get("revision", {})}[name] for name in ("bench_steps", "warmup_steps"))
        found["benchmark"] = {"benchmark_warmup_steps": warmup, "benchmark_steps": last + 1 - warmup}
    return found
