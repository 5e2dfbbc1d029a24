"""The `score folds` command, which averages the evaluation lines that `unet3d` or NVIDIA's UNet3D printed."""

import re
import statistics

from estimator_harness import (
    AnyPath,
    BadFiles,
    Settings,
    UsageError,
    as_path,
    check_all,
    children,
    is_json_log,
    read_text,
    tell,
)

_ITEM = re.compile(r"(\w+) : ([-+.\deE]+|nan)\b")


def print_means(settings: Settings) -> None:
    folder = as_path(settings.model_dir)
    named = (path for path in children(folder) if "log" in path.name and settings.env in path.name and path.is_file())
    paths = [path for path in named if not path.name.startswith(".") and not is_json_log(path)]
    if not paths:
        raise UsageError(f"{folder} has no captured output with `log` and `{settings.env}` in its name. Check --env.")
    folds = check_all(paths, _last_evaluation, "logs", shown=None)
    if odd := [path for path, scores in zip(paths, folds, strict=True) if scores.keys() != folds[0].keys()]:
        raise UsageError(f"{odd[0]} has different classes from {paths[0]}. Narrow --env.")
    tell(f"Averaging {', '.join(path.name for path in paths)}.")
    *classes, mean, whole = folds[0]
    for name in (mean, whole, *classes):
        label = "average" if name == mean else name.replace("_", " ")
        print(f"Evaluation {label} dice score: {statistics.fmean(scores[name] for scores in folds)}")


def _last_evaluation(path: AnyPath) -> dict[str, float]:
    """Returns the scores of a log's last evaluation line. Other lines may follow, as a log can include stderr."""
    for line in reversed(read_text(path).splitlines()):
        items = _ITEM.findall(line.partition("()")[2])
        scores = {re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower(): float(value) for name, value in items}
        if list(scores)[-2:-1] == ["mean_dice"]:
            return scores
    raise BadFiles(f"{path} has no evaluation line, so that fold did not finish")
