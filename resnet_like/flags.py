"""The flags that both workloads have."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from estimator_harness import AnyPath, Flags, Settings, UsageError, as_path, check_output_folder, flag, warn

PREDICTIONS = "predictions.csv"
FIRST_COLUMNS = "file,label_1,"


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
    label_file: str | None = flag(None, "Class names, one a line. Unset: the run's own.", replayed=False)


def predictions_file(flags: Mapping[str, Any]) -> AnyPath:
    is_in_the_run = flags["model_dir"] and not flags.get("predict_ckpt") and as_path(flags["model_dir"]).is_dir()
    return as_path(flags["output_dir"] or (flags["model_dir"] if is_in_the_run else Path())) / PREDICTIONS


def check_prediction(settings: Settings, *, predicts: bool) -> None:
    if not predicts:
        if settings.output_dir:
            raise UsageError("--output_dir receives the classes of new images. Name those with --predict_dir=FOLDER.")
        if settings.label_file:
            warn("--label_file has no effect: it names the classes for --predict_dir.")
        return
    if settings.label_file and not as_path(settings.label_file).is_file():
        raise UsageError(f"--label_file={settings.label_file} is not a file. Check the path.")
    if settings.predict_dir or settings.output_dir:
        table = predictions_file(settings)
        check_output_folder(table.parent, "--output_dir")
        if table.exists() and not (table.is_file() and table.read_bytes().startswith(FIRST_COLUMNS.encode())):
            raise UsageError(f"{table} is not a table of ours, and would be replaced. Name another --output_dir.")
