"""Finds out whether `--data_dir` holds record files or a raw task."""

from estimator_harness import AnyPath, Settings, UsageError, as_path, children


def record_files(folder: AnyPath) -> list[AnyPath]:
    """Returns a folder's record files, sorted by name. That order decides the folds."""
    visible = (path for path in children(folder) if not path.name.startswith("."))
    return [path for path in visible if path.name.endswith((".tfrecord", ".tfrecords"))]


def find_records(settings: Settings) -> list[AnyPath]:
    """Returns the record files in `--data_dir`, or an empty list if the folder is a raw task."""
    if not settings.data_dir:
        raise UsageError("--data_dir is required. Name a folder of record files, or a Decathlon task.")
    if not (folder := as_path(settings.data_dir)).is_dir():
        raise UsageError(f"--data_dir={folder} is not a folder. Check the path.")
    if (files := record_files(folder)) or (folder / "dataset.json").is_file():
        return files
    hint = "Convert it with `prepare brats`." if (folder / "HGG").is_dir() else "Check the path."
    raise UsageError(f"--data_dir={folder} holds neither *.tfrecord files nor a dataset.json. {hint}")
