"""Finds the raw or prepared data folder that `--data`, `--task` and `--dim` name."""

import re
from typing import NamedTuple

from estimator_harness import AnyPath, Settings, UsageError, as_path
from unet3d.nnunet.original.file_names import task_code
from unet3d.nnunet.original.flags import DEFAULT_TASK
from unet3d.nnunet.planning.plans import task_number

CONFIG_NAMES = ("config.json", "config.pkl")
IMAGE_SUFFIX, LABEL_SUFFIX, META_SUFFIX = "_x.npy", "_y.npy", "_meta.npy"
ORIGINALS = "originals"
"""The folder in prepared data that holds each case's labels in the geometry of its file."""
SOURCES_FILE = ".sources.json"
"""The file in a folder of saved predictions that records the input of each prediction."""

_NETWORK_FLAGS = ("patch_size", "spacings", "n_class", "in_channels")


class Location(NamedTuple):
    folder: AnyPath
    is_raw: bool


def find_data(settings: Settings) -> Location | None:
    """Returns the data folder, or `None` if the launch needs no data."""
    if reads_no_cases(settings) and all(settings[name] for name in _NETWORK_FLAGS):
        return None
    for_test = settings.predict_only and not (settings.benchmark or settings.predict_dir)
    try:
        return _locate(settings.data_dir, settings.task, settings.dim, for_test=for_test)
    except UsageError as error:
        if not reads_no_cases(settings):
            raise
        raise UsageError(f"The network's plan is in no record, so it must come from the data. {error}") from None


def reads_no_cases(settings: Settings) -> bool:
    return bool(
        settings.predict_dir or (settings.export_only and settings.exec_mode != "export" and not settings.eval_only)
    )


def _locate(data: str, task: str | None, dim: int, *, for_test: bool) -> Location:
    """Returns the prepared or raw folder that `data` is or holds. If `data` holds both kinds, the prepared one wins."""
    root = _existing(data)
    if names_in(root) or (has_config(root) and not _is_raw(root)):
        return Location(root, is_raw=False)
    prepared = root / task_code(task, dim)
    if prepared.is_dir() and (names_in(prepared) or not _is_raw(root)):
        if for_test and not (prepared / "test").is_dir():
            raise UsageError(
                f"{prepared} has no test/ to predict. Make it with `prepare decathlon --exec_mode=test`, "
                "name another folder in --data, or use --predict_dir."
            )
        return Location(prepared / "test" if for_test else prepared, is_raw=False)
    return Location(raw_folder(data, task, also_missing=f"{prepared.name}/, *{IMAGE_SUFFIX}, "), is_raw=True)


def raw_folder(data: str, task: str | None, also_missing: str = "") -> AnyPath:
    """Returns the raw task that `data` is or holds. The error message lists `also_missing` as further things sought."""
    root = _existing(data)
    if _is_raw(root):
        return root
    number = task_number(task or DEFAULT_TASK)
    pattern = f"Task{number}_*"
    tasks = sorted(folder.name for kind in ("Task", "Dataset") for folder in root.glob(f"{kind}*_*") if _is_raw(folder))
    # nnU-Net writes three digits where the Decathlon writes two.
    padded = [name for name in tasks if re.match(rf"(Task|Dataset)0*{re.escape(number.lstrip('0'))}_", name)]
    match [name for name in tasks if name.startswith(pattern[:-1])] or padded:
        case [only]:
            return root / only
        case []:
            others = sorted([*tasks, *(folder.name for folder in root.glob("*_[23]d_tf2"))])
            hint = f"It holds {', '.join(others)}: check --task and --dim." if others else "Check the path."
            raise UsageError(f"--data={root} has no {also_missing}dataset.json or {pattern}/dataset.json. {hint}")
        case several:
            raise UsageError(f"--data={root} holds {' and '.join(several)}. Name one of them in --data.")


def names_in(folder: AnyPath, suffix: str = IMAGE_SUFFIX) -> list[str]:
    """Returns the names of the cases that have a file with this suffix, sorted by file name."""
    files = sorted(path.name for path in folder.glob(f"*{suffix}") if not path.name.startswith("."))
    return [name.removesuffix(suffix) for name in files]


def _existing(data: str) -> AnyPath:
    if not data or not (root := as_path(data)).is_dir():
        raise UsageError(f"--data={data or ''} is not a folder. Name a Decathlon task, raw or prepared, or its parent.")
    return root


def has_config(folder: AnyPath) -> bool:
    return any((folder / name).is_file() for name in CONFIG_NAMES)


def _is_raw(folder: AnyPath) -> bool:
    return (folder / "dataset.json").is_file()
