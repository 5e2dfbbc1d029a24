"""What a launch clears from its folders, and which checkpoints it spares."""

from estimator_harness.base import console
from estimator_harness.planning.plan import Plan
from estimator_harness.run_folder import checkpoint_copies, checkpoints, clean, history, previous


def put_old_run_away(plan: Plan) -> None:
    further = list(plan.workload.own_files(plan.settings, plan.checkpoint_dir))
    if plan.settings.clean:
        clean.delete_run(plan.model_dir, plan.checkpoint_dir, further)
    elif shelves := previous.set_aside(plan.model_dir, plan.checkpoint_dir, further):
        reason = plan.reason_to_start_afresh or f"--{plan.workload.resume_flag} is off"
        console.warn(f"Starting afresh, as {reason}. The old run is now in {' and '.join(map(str, shelves))}.")


def remove_leftovers(plan: Plan) -> None:
    roots = dict.fromkeys([plan.model_dir, plan.checkpoint_dir])
    for folder in (
        *roots,
        plan.checkpoint_dir / checkpoint_copies.BEST,
        plan.checkpoint_dir / checkpoint_copies.PERIODICAL,
    ):
        if not folder.is_symlink() or folder in roots:  # A linked subfolder may be another run's.
            checkpoints.remove_leftovers(folder)


def steps_never_pruned(plan: Plan) -> set[int]:
    """The launch that made a checkpoint decides."""
    launches, kept = history.read(plan.model_dir), set(plan.steps_to_keep)
    for step in (checkpoint.step for checkpoint in checkpoints.in_folder(plan.checkpoint_dir)):
        maker = history.launch_that_saved(launches, step)
        if step and maker and (every := maker.start.keeps_every) and step % every == 0:
            kept.add(step)
    return kept
