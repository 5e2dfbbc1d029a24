"""The flags that both workloads have."""

from typing import Any

from estimator_harness import Flags, Settings, UsageError, flag
from unet3d.volumes.options import MAX_LABEL_VALUE, SCALINGS, check_ct_statistics, check_orientation

RESUME_HELP = "Continue the run in model_dir, even a finished one. Unset: continue it if it is unfinished."
ALIASES = {"amp": "use_amp", "xla": "use_xla", "blend": "blend_mode"}


class Volumes(Flags):
    """Volumes (unset: found in the data)"""

    in_channels: int | None = flag(None, "Channels of an image.", minimum=1, network=True)
    n_class: int | None = flag(None, "Classes, with the background.", minimum=2, maximum=256, network=True)
    class_names: tuple[str, ...] = flag((), "For tables and overlays, from the background on.")
    label_values: tuple[int, ...] = flag(
        (), "The value of each class in label files and predicted masks.", minimum=0, maximum=MAX_LABEL_VALUE
    )
    channel_scaling: tuple[str, ...] = flag((), "How each channel is normalized.", choices=SCALINGS, on_resume="fixed")
    ct_statistics: tuple[float, ...] = flag(
        (), "For each CT channel: the min,max to clip it to, then the mean,std to scale it by.", on_resume="fixed"
    )
    orientation: str | None = flag(None, "Such as RAS. Every NIfTI file is turned to it.", on_resume="fixed")
    cache_dir: str | None = flag(None, "For a raw task, once prepared. Unset: in ~/.cache.", replayed=False)
    cache_limit_gb: float = flag(
        50.0,
        "Above this size, the cache deletes prepared cases that no running launch uses.",
        minimum=0,
        on_resume="free",
    )
    allow_validation_overlap: bool = flag(False, "Go on although over 5% of the validation cases are training cases.")

    def __post_init__(self) -> None:
        check_ct_statistics(self.ct_statistics)
        check_orientation(self.orientation)


class Inference(Flags):
    """Inference"""

    overlap: float = flag(0.25, "The share by which sliding windows overlap.", minimum=0, maximum=1)
    blend_mode: str = flag("constant", "How windows are weighted.", choices=("gaussian", "constant"))
    sw_batch_size: int = flag(1, "Windows in one pass.", minimum=1, on_resume="free")
    tta: bool = flag(False, "Average over all flips of the volume.", inherited=False)
    predict_only: bool = flag(False, "The same as --exec_mode=predict.", replayed=False)
    predict_dir: str | None = flag(None, "Segment the NIfTI files in this folder, or this one file.", replayed=False)
    output_dir: str | None = flag(None, "The folder for the results of an evaluation or a prediction.", replayed=False)

    def __post_init__(self) -> None:
        if self.predict_dir and not self.output_dir:
            raise UsageError("--predict_dir has nowhere to write. Add --output_dir=FOLDER.")


def implied_modes(settings: Settings) -> dict[str, dict[str, Any]]:
    by_mode = {
        "evaluate": "eval_only",
        "predict": "predict_only",
        "debug_predict": "predict_only",
        "export": "export_only",
    }
    return {
        "exec_mode": {by_mode[settings.exec_mode]: True} if settings.exec_mode in by_mode else {},
        "predict_dir": {"predict_only": True} if settings.predict_dir else {},
    }


def check_fold(fold: int, folds: int, folds_flag: str) -> None:
    if fold >= folds:
        raise UsageError(f"--fold={fold} is not among the {folds} folds of --{folds_flag}. Use 0 to {folds - 1}.")
