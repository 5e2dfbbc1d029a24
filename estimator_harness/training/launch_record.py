"""A launch's first and last line in the history."""

from typing import Any

from estimator_harness.errors import Diverged, HarnessError, Stopped
from estimator_harness.options.secrets import REDACTED, holds_redaction, without_url_secrets
from estimator_harness.options.values import as_text
from estimator_harness.planning.plan import Mode, Plan
from estimator_harness.provenance.surroundings import surroundings
from estimator_harness.run_folder import history, layout, records
from estimator_harness.training.guarantee import Guarantee


def start_line(plan: Plan, arithmetic: dict[str, str], guarantee: Guarantee | None) -> dict[str, Any]:
    flags, goal, trains = plan.recorded_flags, plan.workload.goal, plan.mode is Mode.TRAIN
    asked = plan.workload.asked_warm_start(plan.settings)
    return {
        "mode": history.TRAIN if trains else history.EVALUATE,
        "workload": plan.workload.name,
        "argv": plan.invocation.shown_argv,
        "checkpoint_dir": without_url_secrets(layout.as_recorded(plan.checkpoint_dir, plan.model_dir)),
        "first_step": plan.first_step,
        "total_steps": plan.schedule.total_steps if trains else None,
        "keeps_every": plan.schedule.keeps_every,
        "resumed": plan.start is not None,
        "warm_start": without_url_secrets(plan.warm_start.path) if plan.warm_start else None,
        "warm_start_flag": asked.flag if asked else None,
        "guarantee": guarantee.level if guarantee else None,
        "guarantee_reason": guarantee.reason if guarantee else None,
        "changes": [change._asdict() for change in plan.changes],
        "goal": {"metric": goal.metric, "maximize": goal.maximize},
        "batch_size": plan.data.batch_size,
        "replica_count": plan.settings.replica_count,
        "data": plan.fingerprints,
        "data_details": plan.data.details,
        "arithmetic": arithmetic,
        "flags": flags,
        "params": plan.recorded_params,
        "origins": {name: without_url_secrets(str(plan.settings.origin_of(name))) for name in flags},
        "defaults": records.differing_defaults(flags, plan.invocation.flag_set.specs),
        "code": plan.code,
        **surroundings(),
    }


def end_line(plan: Plan, error: BaseException | None, last_step: int) -> dict[str, Any]:
    line: dict[str, Any] = {"last_step": last_step}
    if error is None:
        return {"ended": "finished", **line}
    if isinstance(error, Stopped):
        return {"ended": "stopped", **line, "signal": error.signal}
    if isinstance(error, Diverged):
        return {"ended": "diverged", **line, "step": error.step, "examples": error.examples}
    # Only our own messages: another's may quote anything.
    message = str(error) if isinstance(error, HarnessError) else type(error).__name__
    for name, value in plan.recorded_flags.items():
        if holds_redaction(value):
            message = message.replace(as_text(plan.settings[name]), REDACTED)
    return {"ended": "failed", **line, "error": message}
