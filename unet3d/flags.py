"""The flags that both workloads have."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from estimator_harness import AnyPath, Flags, Settings, UsageError, as_path, check_output_folder, flag

DICE_TABLE = "dice_per_case.csv"
FURTHER_RESULTS = "further_results"
"""The folder in a run for results on other data, or with other flags, than the run's own."""
ORIGINAL_DICE = "original_dice"
"""The key of an evaluation row that lists the scores by the original trainer's rule, which its log shows."""
MAX_LABEL_VALUE = 2**16 - 1
SCALINGS = ("ct", "z_score_nonzero", "z_score", "rescale_to_0_1", "rgb_to_0_1", "none")
CROPS = ("nonzero", "none", "positive")
RESUME_HELP = "Continue the run in model_dir, even a finished one. Unset: continue it if it is unfinished."
ALIASES = {"amp": "use_amp", "xla": "use_xla", "blend": "blend_mode"}

_OTHER_COLUMNS = {"", "case", "step", "split", "train_loss", "mean_dice", "whole_foreground", ORIGINAL_DICE}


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


def trains(settings: Mapping[str, Any]) -> bool:
    return not (settings["eval_only"] or settings["export_only"] or settings["predict_only"])


def check_output_dir(settings: Settings) -> None:
    if not settings.output_dir or settings.predict_dir:
        return
    if settings.benchmark or not (settings.eval_only or settings.predict_only or settings.exec_mode == "export"):
        raise UsageError(
            "--output_dir receives the results of an evaluation or a prediction, and this launch makes neither. "
            "Leave it out, or add --exec_mode=evaluate, --exec_mode=predict or --predict_dir=FOLDER."
        )
    check_output_folder(as_path(settings.output_dir), "--output_dir")


def further_results(run: AnyPath) -> list[AnyPath]:
    """Returns the folders of a run's results on other data, and the files that the workloads wrote to them."""
    patterns = ("", "/*", f"/*/{DICE_TABLE}", "/*/vol_*.npy")
    return [
        path for pattern in patterns for path in run.glob(FURTHER_RESULTS + pattern) if pattern != "/*" or path.is_dir()
    ]


def class_metrics(flags: Mapping[str, Any]) -> list[str]:
    """What each class's Dice is called, from class 0. Names that cannot serve give way to L0, L1 and so on.

    >>> class_metrics({"n_class": 2, "class_names": ["background", "Left atrium"]})
    ['background', 'left_atrium']
    """
    names = [re.sub(r"\W+", "_", name.lower()).strip("_") for name in flags["class_names"]]
    is_usable = len(set(names) - _OTHER_COLUMNS) == len(names) == flags["n_class"]
    return names if is_usable else [f"L{number}" for number in range(flags["n_class"])]


def is_orientation(text: str) -> bool:
    """
    >>> [is_orientation(text) for text in ("RAS", "ILP", "RLS", "RASS", "ras")]
    [True, True, False, False, False]
    """
    return len(text) == 3 and all(set(text) & set(pair) for pair in ("RL", "AP", "SI"))


def check_ct_statistics(values: Sequence[float]) -> None:
    groups = [values[first : first + 4] for first in range(0, len(values), 4)]
    if not all(len(group) == 4 and group[0] <= group[1] and group[3] > 0 for group in groups):
        raise UsageError(
            "--ct_statistics needs min,max,mean,std for each CT channel, with min up to max and std above 0."
        )


def check_orientation(orientation: str | None) -> None:
    if orientation and not is_orientation(orientation):
        raise UsageError(f"--orientation={orientation} needs one each of R or L, A or P, S or I, as in RAS.")


def scaling_in_force(channel_scaling: Sequence[str], ct_statistics: Sequence[float], channels: int) -> Sequence[str]:
    """A plan of preprocessing version 1 names no scaling: with CT statistics, all its channels count as CT."""
    return channel_scaling or ("ct" if ct_statistics else "z_score_nonzero",) * channels


def check_scaling(channel_scaling: Sequence[str], ct_statistics: Sequence[float], channels: int) -> None:
    scaling = scaling_in_force(channel_scaling, ct_statistics, channels)
    if len(scaling) != channels:
        raise UsageError(f"--channel_scaling has {len(scaling)} entries. Give one for each of the {channels} channels.")
    count = scaling.count("ct")
    if len(ct_statistics) not in (4 * count, 4 * bool(count)):
        raise UsageError(
            f"--ct_statistics has {len(ct_statistics)} numbers, and {count} channel(s) are scaled as CT "
            f"(--channel_scaling={','.join(scaling)}). Give min,max,mean,std for each of them."
        )


def check_fold(fold: int, folds: int, folds_flag: str) -> None:
    if fold >= folds:
        raise UsageError(f"--fold={fold} is not among the {folds} folds of --{folds_flag}. Use 0 to {folds - 1}.")


def agreed(settings: Settings, found: Mapping[str, Any]) -> dict[str, Any]:
    """What the data tells, except where a flag or the checkpoint's record has told it already."""
    for name, what in (("in_channels", "channel(s)"), ("n_class", "classes")):
        if settings[name] not in (None, found[name]):
            source = f"--{name} says" if settings.was_given(name) else "the checkpoint has"
            raise UsageError(f"The data has {found[name]} {what}, and {source} {settings[name]}. Check --data_dir.")
    return {name: settings.get(name) or value for name, value in found.items()}
