"""`prepare decathlon`: writes a raw task as the arrays that training reads."""

from estimator_harness import AnyPath, Settings, UsageError, as_path, check_all, tell
from unet3d.nnunet import locations
from unet3d.nnunet.config import write_config
from unet3d.nnunet.locations import CONFIG_NAMES, IMAGE_SUFFIX, LABEL_SUFFIX, META_SUFFIX
from unet3d.nnunet.preprocessing import Preprocessing
from unet3d.nnunet.raw_task import plan_for
from unet3d.outputs import check_output_folder
from unet3d.volumes.cases import write_array
from unet3d.volumes.decathlon import RawCase, read_task
from unet3d.volumes.survey import read_case, summarize, survey


def convert(settings: Settings) -> None:
    task = read_task(locations.raw_folder(settings.data, settings.task))
    cases = {"training": task.training, "val": [RawCase(case.image) for case in task.training], "test": task.test}[
        settings.exec_mode
    ]
    if not cases:
        raise UsageError(f'{task.folder / "dataset.json"} lists no "test" images. Add them, or use --exec_mode=val.')
    check_output_folder(as_path(settings.results), "--results")
    plan = plan_for(survey(task), settings)
    if not plan["task"]:
        raise UsageError(
            f"{task.folder} is not named like Task11_Kidney, so its output has no name. Add --task=NUMBER."
        )
    if settings.exec_mode == "test":
        summarize(task, cases)

    folder = as_path(settings.results) / locations.task_code(plan["task"], settings.dim)
    folder = folder if settings.exec_mode == "training" else folder / settings.exec_mode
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


def _make_room(folder: AnyPath, *, force: bool) -> None:
    """`val/`, `test/` and the user's own files stay."""
    old = [folder / name for name in CONFIG_NAMES if (folder / name).exists()]
    for suffix in (IMAGE_SUFFIX, LABEL_SUFFIX, META_SUFFIX):
        old += [folder / f"{name}{suffix}" for name in locations.names_in(folder, suffix)]
    if old and not force:
        raise UsageError(f"{folder} holds prepared data already. Add --force to replace it, or use other --results.")
    for path in old:
        path.unlink()
