"""The flags that both workloads have."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from estimator_harness import AnyPath, Flags, Settings, UsageError, as_path, check_output_folder, flag, warn

PREDICTIONS = "predictions.csv"
FIRST_COLUMNS = "file,label_1,"


class Pixels(Flags):
    """Images of more than 8 bits"""

    pixel_range: tuple[float, ...] = flag(
        (),
        "The values that become black and white in 16-bit and 32-bit images. Unset, they are found in training.",
        network=True,
        rare=True,
    )

    def __post_init__(self) -> None:
        match self.pixel_range:
            case ():
                return
            case (black, white) if -math.inf < black < white < math.inf:
                return
        listed = ",".join(f"{value:g}" for value in self.pixel_range)
        raise UsageError(f"--pixel_range={listed} is not a range. Give the lower value first, as in 0,4095.")


class Splits(Flags):
    """Splits"""

    allow_validation_overlap: bool = flag(
        False, "Go on although over 5% of the validation images are training images.", on_resume="free", rare=True
    )


class Images(Pixels, Splits):
    """Images and their classes"""

    label_file: str | None = flag(
        None,
        "This file names the classes, one a line, in prediction and for evaluating folders.",
        replayed=False,
        rare=True,
    )
    first_label: int | None = flag(
        None,
        "The label that the first line of classes.txt or --label_file names. Unset, the labels tell it.",
        minimum=0,
        maximum=1,
        on_resume="free",
        inherited=False,
        rare=True,
    )


class Origins(Flags):
    """Fine-tuning and old recipes"""

    pretrained_model_checkpoint_path: str | None = flag(
        None, "Start from these weights, bar the classifier.", short="pmcp", on_resume="free"
    )
    legacy_quirks: bool = flag(False, "Repeat the original's faults where its published recipes had them.")


class Prediction(Flags, on_resume="free"):
    """Prediction"""

    predict_dir: str | None = flag(None, "Classify the images in this folder, or this one file.", replayed=False)
    output_dir: str | None = flag(None, f"Receives {PREDICTIONS}. Unset: model_dir.", replayed=False)
    top_k: int = flag(5, "Classes to show for each image.", minimum=1)


def has_top_5(classes: int, params: Mapping[str, Any]) -> bool:
    """Tells whether top-5 accuracy means anything. With five classes or fewer, it is always 1."""
    return bool(classes - params.get("unused_classes", 0) > 5)


def predictions_file(flags: Mapping[str, Any]) -> AnyPath:
    is_in_the_run = flags["model_dir"] and not flags.get("predict_ckpt") and as_path(flags["model_dir"]).is_dir()
    return as_path(flags["output_dir"] or (flags["model_dir"] if is_in_the_run else Path())) / PREDICTIONS


def check_prediction(settings: Settings, *, predicts: bool) -> None:
    if not predicts:
        if settings.output_dir:
            raise UsageError("--output_dir receives the classes of new images. Name those with --predict_dir=FOLDER.")
        if settings.label_file and not settings.eval_only:
            warn("--label_file has no effect: it names the classes in prediction and evaluation.")
        return
    if settings.label_file and not as_path(settings.label_file).is_file():
        raise UsageError(f"--label_file={settings.label_file} is not a file. Check the path.")
    if settings.predict_dir or settings.output_dir:
        table = predictions_file(settings)
        check_output_folder(table.parent, "--output_dir")
        if table.exists() and not (table.is_file() and table.read_bytes().startswith(FIRST_COLUMNS.encode())):
            raise UsageError(f"{table} is not a table of ours, and would be replaced. Name another --output_dir.")
