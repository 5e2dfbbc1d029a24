"""Chooses the plan for a raw task: from the flags, else from the table of known tasks, else from the cases."""

from collections.abc import Mapping, Sequence
from typing import Any

from estimator_harness import check_all, tell, warn
from unet3d.nnunet.planning import plans
from unet3d.nnunet.planning.preprocessing import Preprocessing
from unet3d.volumes.problems import first_few
from unet3d.volumes.tasks.case_files import RawCase
from unet3d.volumes.tasks.decathlon import Task
from unet3d.volumes.tasks.scaling import scaling_for
from unet3d.volumes.tasks.survey import BAD_CASE_ADVICE, Summary, Survey


def identify_task(task: Task, asked: str | None) -> tuple[str | None, plans.KnownTask | None]:
    """Returns the task's number, and its plan if it is one of the Decathlon's tasks."""
    return plans.task_of_raw_folder(task.folder.resolve().name, task.name, asked)


def check_voxel_sizes(cases: Sequence[RawCase], summaries: Sequence[Summary], plan: Mapping[str, Any]) -> None:
    steps = Preprocessing.of(plan)

    def check(pair: tuple[RawCase, Summary]) -> None:
        case, summary = pair
        steps.check_voxel_size(case.images[0], summary.sizes[steps.crop], summary.spacing)

    pairs = list(zip(cases, summaries, strict=True))
    check_all(pairs, check, "cases", shown=None, way_out=f"{BAD_CASE_ADVICE}, or set --spacings")


def plan_for(found: Survey, flags: Mapping[str, Any], version: int) -> dict[str, Any]:
    """Returns the plan by flag name, including the preprocessing version."""
    dim = flags["dim"]
    task, known = identify_task(found.task, flags["task"])
    table = known.flag_values(dim) if known else {}
    if known and not (flags["patch_size"] and flags["spacings"]):
        tell(f"The plan is that of the Decathlon's task {task}, {known.name}.")
    spacings, patch_size = (flags[name] or table.get(name) for name in ("spacings", "patch_size"))
    crop = flags["crop"] or _crop_for(found, version)

    spacings = spacings or plans.derived_spacings([each.spacing[::-1][-dim:] for each in found.summaries])
    resampling = Preprocessing((), spacings, ())
    sizes = [resampling.size_after_resampling(each.sizes[crop][::-1], each.spacing[::-1]) for each in found.summaries]
    if not patch_size:
        patch_size = plans.derived_patch([size[-dim:] for size in sizes], spacings)
        tell(f"From the data: --patch_size={','.join(map(str, patch_size))} --spacings={','.join(map(str, spacings))}.")
    plans.check_plan(patch_size, spacings)
    plan = {
        **found.flag_values(),
        **scaling_for(found, flags, version, table.get("ct_statistics", ())),
        "task": task,
        "patch_size": patch_size,
        "spacings": spacings,
        "crop": crop,
        "preprocessing_version": version,
        "modalities": found.task.modalities,
    }
    check_voxel_sizes(found.task.training, found.summaries, plan)
    _warn_of_lost_voxels(found, Preprocessing.of(plan), sizes)
    return plan


def _crop_for(found: Survey, version: int) -> str:
    """Returns the default of `--crop`.

    A file to segment has no label that shows where its tissue is, so a task is cropped only if no training case would
    lose a labelled voxel.
    """
    if version == 1:
        return "positive"
    return "none" if any("nonzero" in each.lossy_crops for each in found.summaries) else "nonzero"


def _warn_of_lost_voxels(found: Survey, steps: Preprocessing, sizes: Sequence[Sequence[int]]) -> None:
    cases = list(zip((case.name for case in found.task.training), found.summaries, sizes, strict=True))
    if names := [name for name, summary, _ in cases if steps.crop in summary.lossy_crops]:
        warn(
            f"{first_few(names)}: --crop={steps.crop} drops labelled voxels, which the network then can neither learn "
            "nor predict. A new run without that flag keeps them."
        )
    if names := [name for name, _, size in cases if steps.cuts(size)]:
        warn(
            f"{first_few(names)}: preprocessing version 1 cuts the slices to the patch for training, which can drop "
            "labelled voxels. A new run keeps the whole slices."
        )
