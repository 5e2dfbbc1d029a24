"""The plan for a raw Decathlon folder: from flags, else from the table of known tasks, else from the cases."""

from collections.abc import Mapping, Sequence
from typing import Any

from estimator_harness import check_all, tell
from unet3d.nnunet import plans
from unet3d.nnunet.preprocessing import Preprocessing
from unet3d.volumes.decathlon import RawCase, Task
from unet3d.volumes.survey import WAY_OUT, Summary, Survey


def identify(task: Task, asked: str | None) -> tuple[str | None, plans.KnownTask | None]:
    return plans.task_of_raw_folder(task.folder.resolve().name, task.name, asked)


def check_voxel_sizes(cases: Sequence[RawCase], summaries: Sequence[Summary], spacings: Sequence[float]) -> None:
    def check(pair: tuple[RawCase, Summary]) -> None:
        Preprocessing((), spacings, ()).check_voxel_size(pair[0].image, pair[1].size, pair[1].spacing)

    pairs = list(zip(cases, summaries, strict=True))
    check_all(pairs, check, "cases", shown=None, way_out=f"{WAY_OUT}, or set --spacings")


def plan_for(found: Survey, flags: Mapping[str, Any]) -> dict[str, Any]:
    """By the names of their flags."""
    dim = flags["dim"]
    task, known = identify(found.task, flags["task"])
    table = known.facts(dim) if known else {}
    if known and not (flags["patch_size"] and flags["spacings"]):
        tell(f"The plan is that of the Decathlon's task {task}, {known.name}.")
    spacings, patch_size, ct_statistics = (
        flags[n] or table.get(n) for n in ("spacings", "patch_size", "ct_statistics")
    )

    spacings = spacings or plans.derived_spacings([each.spacing[::-1][-dim:] for each in found.summaries])
    if not patch_size:
        resampling = Preprocessing((), spacings, ())
        sizes = [resampling.size_after_resampling(each.size[::-1], each.spacing[::-1]) for each in found.summaries]
        patch_size = plans.derived_patch([size[-dim:] for size in sizes], spacings)
        tell(f"From the data: --patch_size={','.join(map(str, patch_size))} --spacings={','.join(map(str, spacings))}.")
    plans.check_plan(patch_size, spacings)
    check_voxel_sizes(found.task.training, found.summaries, spacings)
    is_ct = found.task.is_ct or flags["ct_statistics"]
    return {
        **found.facts(),
        "task": task,
        "patch_size": patch_size,
        "spacings": spacings,
        "ct_statistics": (ct_statistics or found.ct_statistics()) if is_ct else (),
    }
