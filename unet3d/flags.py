"""The flags that both workloads have."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from estimator_harness import Flags, Settings, UsageError, flag

DICE_TABLE = "dice_per_case.csv"
ALIASES = {"amp": "use_amp", "xla": "use_xla", "blend": "blend_mode"}

_OTHER_COLUMNS = {"", "case", "step", "split", "train_loss", "mean_dice", "whole_foreground"}


class Volumes(Flags):
    """Volumes (unset: found in the data)"""

    in_channels: int | None = flag(None, "Channels of an image.", minimum=1, network=True)
    n_class: int | None = flag(None, "Classes, with the background.", minimum=2, maximum=256, network=True)
    class_names: tuple[str, ...] = flag((), "For tables and overlays, from the background on.")
    ct_statistics: tuple[float, ...] = flag((), "For CT: min,max to clip to, then mean,std.", on_resume="fixed")
    orientation: str | None = flag(None, "Such as RAS. Every NIfTI file is turned to it.", on_resume="fixed")
    cache_dir: str | None = flag(None, "For a raw task, once prepared. Unset: in ~/.cache.", replayed=False)

    def __post_init__(self) -> None:
        check_ct_statistics(self.ct_statistics)
        if self.orientation and not is_orientation(self.orientation):
            raise UsageError(f"--orientation={self.orientation} needs one each of R or L, A or P, S or I, as in RAS.")


class Inference(Flags):
    """Inference"""

    overlap: float = flag(0.25, "The share by which sliding windows overlap.", minimum=0, maximum=1)
    blend_mode: str = flag("constant", "How windows are weighted.", choices=("gaussian", "constant"))
    sw_batch_size: int = flag(1, "Windows in one pass.", minimum=1, on_resume="free")
    tta: bool = flag(False, "Average over all flips of the volume.", inherited=False)
    predict_only: bool = flag(False, "The same as --exec_mode=predict.", replayed=False)
    predict_dir: str | None = flag(None, "Segment the NIfTI files in this folder, or this one file.", replayed=False)
    output_dir: str | None = flag(None, "Receives their masks and overlays.", replayed=False)

    def __post_init__(self) -> None:
        if self.predict_dir and not self.output_dir:
            raise UsageError("--predict_dir has nowhere to write. Add --output_dir=FOLDER.")
        if self.output_dir and not self.predict_dir:
            raise UsageError("--output_dir receives the masks of new files. Name those with --predict_dir=FOLDER.")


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
    if values and not (len(values) == 4 and values[0] <= values[1] and values[3] > 0):
        raise UsageError("--ct_statistics needs min,max,mean,std, with min up to max and std above 0.")


def check_fold(fold: int, folds: int, folds_flag: str) -> None:
    if fold >= folds:
        raise UsageError(f"--fold={fold} is not among the {folds} folds of --{folds_flag}. Use 0 to {folds - 1}.")


def agreed(settings: Settings, found: Mapping[str, Any]) -> dict[str, Any]:
    """What the data tells, except where a flag or the checkpoint's record has told it already."""
    for name, what in (("in_channels", "channel(s)"), ("n_class", "classes")):
        if settings[name] not in (None, found[name]):
            source = f"--{name} says" if settings.was_given(name) else "the checkpoint has"
            raise UsageError(f"The data has {found[name]} {what}, and {source} {settings[name]}. Check --data_dir.")
    return {name: settings[name] or value for name, value in found.items()}
