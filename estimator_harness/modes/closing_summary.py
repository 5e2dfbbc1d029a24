"""Prints the last lines of a training launch: how it ended and where the results are."""

from estimator_harness.base import console
from estimator_harness.engine.training.progress import describe_results
from estimator_harness.planning.plan import Plan
from estimator_harness.run_folder import checkpoint_copies, checkpoints, history, hparams, metrics


def print_closing_summary(plan: Plan, step: int, *, threshold_reached: bool, seconds: float) -> None:
    folder, checkpoint_dir, goal = plan.model_dir, plan.checkpoint_dir, plan.workload.goal
    if step == plan.first_step:
        headline = f"Nothing left to train: the run is at step {step}"
    else:
        headline = f"Trained from step {plan.first_step} to {step} in {console.duration(seconds)}"
    if threshold_reached:
        headline += f", where {goal.metric} reached the stop threshold of {plan.schedule.stop_threshold}"

    rows = {}
    if last := metrics.evaluation_at(folder, step):
        rows["result"] = describe_results(last)
    if ranking := checkpoint_copies.ranking(checkpoint_dir):
        name = max(ranking, key=lambda name: goal.score(ranking[name]))
        rows["best"] = f"{checkpoint_dir / checkpoint_copies.BEST / name} ({goal.metric} {ranking[name]:.4f})"
    if plan.schedule.saves:
        rows["checkpoint"] = str(checkpoints.Checkpoint(checkpoint_dir, step).prefix)
    rows["flags"] = f"{folder / hparams.FILE_NAME}, and each launch's in {history.FILE_NAME}"
    events = "beside it" if checkpoint_dir == folder else f"in {checkpoint_dir}"
    rows["metrics"] = f"{folder / metrics.FILE_NAME}, and TensorBoard's events {events}"
    console.tell(console.labelled(f"{headline}.", rows))
