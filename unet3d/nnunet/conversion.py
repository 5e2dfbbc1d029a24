"""`prepare decathlon`: writes a raw task as the arrays that training reads."""

from collections.abc import Mapping
from typing import Any

from estimator_harness import AnyPath, Settings, UsageError, as_path, check_all, check_output_folder, tell, warn
from unet3d.nnunet import locations
from unet3d.nnunet.config import read_config, write_config
from unet3d.nnunet.locations import CONFIG_NAMES, IMAGE_SUFFIX, LABEL_SUFFIX, META_SUFFIX
from unet3d.nnunet.preprocessing import Preprocessing
from unet3d.nnunet.raw_task import check_voxel_sizes, identify, plan_for
from unet3d.volumes.cases import write_array
from unet3d.volumes.decathlon import RawCase, Task, read_task
from unet3d.volumes.survey import read_case, some_of, summarize, survey


def convert(settings: Settings) -> None:
    task = read_task(locations.raw_folder(settings.data, settings.task))
    cases = {"training": task.training, "val": [RawCase(case.image) for case in task.training], "test": task.test}[
        settings.exec_mode
    ]
    if not cases:
        raise UsageError(f'{task.folder / "dataset.json"} lists no "test" images. Add them, or use --exec_mode=val.')
    check_output_folder(as_path(settings.results), "--results")
    if not (number := identify(task, settings.task)[0]):
        raise UsageError(
            f"{task.folder} is not named like Task11_Kidney, so its output has no name. Add --task=NUMBER."
        )
    root = as_path(settings.results) / locations.task_code(number, settings.dim)
    folder = root if settings.exec_mode == "training" else root / settings.exec_mode
    plan = plan_for(survey(task), {**settings, **(_plan_of_training(root, settings) if folder != root else {})})
    if settings.exec_mode == "test":
        _check_test_images(task, plan)

    check_output_folder(folder, "--results")
    _make_room(folder, force=settings.force)
    preprocessing = Preprocessing.of(plan)

    def write(case: RawCase) -> None:
        volume, labels = read_case(task, case)
        if labels is None:
            image, meta = preprocessing.for_prediction(volume.voxels, volume.spacing)
            write_array(folder / f"{case.name}{META_SUFFIX}", meta)
        else:
            image, labels = preprocessing.for_training(volume.voxels, volume.spacing, labels)
            write_array(folder / f"{case.name}{LABEL_SUFFIX}", labels[..., None])
        write_array(folder / f"{case.name}{IMAGE_SUFFIX}", image)

    check_all(cases, write, "cases", threads=settings.n_jobs if settings.n_jobs > 0 else None)
    write_config(folder, plan)  # Last, so that a folder without it is known to be unfinished.
    tell(f"Wrote {len(cases)} cases to {folder}.")


def _plan_of_training(root: AnyPath, settings: Settings) -> dict[str, Any]:
    """What the flags leave open, so that the network gets these cases as it got its training cases."""
    if not locations.has_config(root):
        return {}
    config = read_config(root, settings.dim, settings.task)
    return {name: settings[name] or config[name] for name in ("patch_size", "spacings", "ct_statistics")}


def _check_test_images(task: Task, plan: Mapping[str, Any]) -> None:
    summaries, usual = summarize(task, task.test), plan["orientation"]
    check_voxel_sizes(task.test, summaries, plan["spacings"])
    pairs = zip(task.test, summaries, strict=True)
    if usual and (others := [case.name for case, each in pairs if each.orientation not in (None, usual)]):
        warn(f"{some_of(others)}: not {usual} like the training cases, and kept as stored. --predict_dir turns files.")


def _make_room(folder: AnyPath, *, force: bool) -> None:
    """`val/`, `test/` and the user's own files stay."""
    old = [folder / name for name in CONFIG_NAMES if (folder / name).exists()]
    for suffix in (IMAGE_SUFFIX, LABEL_SUFFIX, META_SUFFIX):
        old += [folder / f"{name}{suffix}" for name in locations.names_in(folder, suffix)]
    if old and not force:
        raise UsageError(f"{folder} holds prepared data already. Add --force to replace it, or use other --results.")
    for path in old:
        path.unlink()
