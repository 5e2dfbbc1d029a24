"""Builds the events that begin and end a launch in the run's history."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from estimator_harness.base.console import warn
from estimator_harness.base.errors import Diverged, HarnessError, Stopped
from estimator_harness.engine.core.guarantee import Guarantee
from estimator_harness.options.secrets import holds_redaction, without_secrets
from estimator_harness.options.values import as_text
from estimator_harness.planning.plan import Mode, Plan
from estimator_harness.run_folder import history_events, layout, records
from estimator_harness.run_folder.code import imports, recorded_code
from estimator_harness.run_folder.code.workload_code import code_of
from estimator_harness.run_folder.history_events import End, Start
from estimator_harness.run_folder.provenance.surroundings import surroundings


@contextlib.contextmanager
def recording_code(plan: Plan) -> Iterator[None]:
    """Encloses a launch, and at the end stops the recording of newly imported files that `begin` starts."""
    try:
        yield
    finally:
        imports.unfollow(plan.model_dir)


def begin(plan: Plan, numerics: dict[str, str], guarantee: Guarantee | None) -> int:
    """Stores the launch's code, writes its start event, and returns the launch's number."""
    code = code_of(plan.invocation.workload, plan.model_dir, plan.record)
    line = dataclasses.replace(start_line(plan, numerics, guarantee), **code.store())
    number = records.begin_launch(plan.model_dir, plan.invocation.flag_set, line, plan.checkpoint_dir)
    if code.changes:
        what = recorded_code.summary_of(code.changes)
        warn(f"The workload's code has changed since step {plan.first_step} was made: {what}.")
    code.follow(number)
    return number


def start_line(plan: Plan, numerics: dict[str, str], guarantee: Guarantee | None) -> Start:
    """Returns the start event of a launch, without the description of its code."""
    flags, goal, trains = plan.recorded_flags, plan.workload.goal, plan.mode is Mode.TRAIN
    asked, warm_start = plan.workload.asked_warm_start(plan.settings), plan.starting_point.warm_start
    return Start(
        mode=history_events.TRAIN if trains else history_events.EVALUATE,
        workload=plan.workload.name,
        argv=plan.invocation.shown_argv,
        checkpoint_dir=without_secrets(layout.as_recorded(plan.checkpoint_dir, plan.model_dir)),
        first_step=plan.first_step,
        total_steps=plan.schedule.total_steps if trains else None,
        keeps_every=plan.schedule.keeps_every,
        resumed=plan.start is not None,
        warm_start=without_secrets(warm_start.path) if warm_start else None,
        warm_start_flag=asked.flag if asked else None,
        guarantee=guarantee.level if guarantee else None,
        guarantee_reason=guarantee.reason if guarantee else None,
        changes=[change._asdict() for change in plan.changes],
        goal={"metric": goal.metric, "maximize": goal.maximize},
        batch_size=plan.data.batch_size,
        replica_count=plan.settings.replica_count,
        data=plan.opened_data.fingerprints,
        data_details=_without_url_secrets(plan.data.details),
        numerics=numerics,
        flags=flags,
        params=plan.recorded_params,
        origins={name: without_secrets(str(plan.settings.origin_of(name))) for name in flags},
        asked=plan.replaced_choices,
        defaults=records.differing_defaults(flags, plan.invocation.flag_set.specs),
        **surroundings(),
    )


def _without_url_secrets(details: Any) -> Any:
    """Masks secrets only within URLs, since a workload reads its details back and a class may be named `secret`."""
    if isinstance(details, Mapping):
        return {name: _without_url_secrets(value) for name, value in details.items()}
    if isinstance(details, list | tuple):
        return list(map(_without_url_secrets, details))
    return without_secrets(details) if isinstance(details, str) and "://" in details else details


def end_line(plan: Plan, error: BaseException | None, last_step: int) -> End:
    """Returns the end event of a launch that `error` ended, or that finished if `error` is `None`."""
    if error is None:
        return End(ended="finished", last_step=last_step)
    if isinstance(error, Stopped):
        return End(ended="stopped", last_step=last_step, signal=error.signal)
    if isinstance(error, Diverged):
        return End(ended="diverged", last_step=last_step, step=error.step, examples=without_secrets(error.examples))
    # Only the harness's own messages are recorded, because any other may quote a secret.
    message = str(error) if isinstance(error, HarnessError) else type(error).__name__
    for name, value in plan.recorded_flags.items():
        if holds_redaction(value):
            message = message.replace(as_text(plan.settings[name]), as_text(value))
    return End(ended="failed", last_step=last_step, error=message)
