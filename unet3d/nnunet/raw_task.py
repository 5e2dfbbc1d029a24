"""The plan for a raw Decathlon folder: from flags, else from the table of known tasks, else from the cases."""

from collections.abc import Mapping
from typing import Any

from estimator_harness import tell
from unet3d.nnunet import plans
from unet3d.nnunet.preprocessing import Preprocessing
from unet3d.volumes.survey import Survey


def plan_for(found: Survey, flags: Mapping[str, Any]) -> dict[str, Any]:
    """By the names of their flags."""
    dim = flags["dim"]
    task, known = plans.task_of_raw_folder(found.task.folder.resolve().name, flags["task"])
    table = known.facts(dim) if known else {}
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
    is_ct = found.task.is_ct or flags["ct_statistics"]
    return {
        **found.facts(),
        "task": task,
        "patch_size": patch_size,
        "spacings": spacings,
        "ct_statistics": (ct_statistics or found.ct_statistics()) if is_ct else (),
    }
