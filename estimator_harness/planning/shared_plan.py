"""Rank 0 makes the plan. The other ranks get its decisions and its checkpoint, so they read no run folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from estimator_harness.base.errors import UsageError
from estimator_harness.base.strict_json import plain
from estimator_harness.inputs.fingerprints import fingerprints_of
from estimator_harness.options.settings import Origin, Settings
from estimator_harness.options.values import as_assignment
from estimator_harness.planning import draft
from estimator_harness.planning.inheritance.recorded_flags import typed
from estimator_harness.planning.invocation import Invocation
from estimator_harness.planning.plan import Mode, Plan
from estimator_harness.run_folder import checkpoints
from estimator_harness.run_folder.checkpoints import Checkpoint

SharedPlan = Mapping[str, Any]

_DECISIONS = ("mode_flag", "evaluation_owed", "threshold_reached", "halted")


def shared_plan_of(plan: Plan) -> SharedPlan:
    shared_plan = {"given": plan.invocation.shown(plan.invocation.given)}
    if not _needs_all_ranks(plan):
        return shared_plan
    return {
        **shared_plan,
        "added": _added(plan),
        "origins": {name: plan.asked.origin_of(name) for name in plan.asked},
        "replica_count": plan.asked.replica_count,
        "trained_on": plan.asked.trained_on,
        "has_record": plan.asked.has_record,
        "mode": plan.mode.name,
        "decisions": {name: getattr(plan, name) for name in _DECISIONS},
        "data": _description(plan),
        "step": plan.first_step,
        "checkpoint": {path.name: path.read_bytes() for path in plan.start.files()} if plan.start else {},
    }


def follow(shared_plan: SharedPlan, invocation: Invocation, folder: Path) -> Plan | None:
    """This rank's plan, with `folder` as its run folder. None if rank 0 does the job alone."""
    own_flags = _own_flags(shared_plan["given"], invocation)
    if "mode" not in shared_plan:
        return None
    settings = _settings(shared_plan, invocation, own_flags)
    for name, content in shared_plan["checkpoint"].items():
        if checkpoints.CHECKPOINT_FILE.fullmatch(name):
            (folder / name).write_bytes(content)
    checkpoints.update_state(folder)

    data, mode = draft.open_data(invocation, settings), Mode[shared_plan["mode"]]
    plan = Plan(
        invocation=invocation,
        asked=settings,
        settings=draft.with_facts(settings, data),
        data=data,
        mode=mode,
        model_dir=folder,
        checkpoint_dir=folder,
        start=Checkpoint(folder, shared_plan["step"]) if shared_plan["checkpoint"] else None,
        fingerprints=fingerprints_of(data, settings) if mode is not Mode.BENCHMARK else {},
        **shared_plan["decisions"],
    )
    plan = plan if mode is Mode.EVALUATE else draft.with_schedule(plan)
    own, chiefs = _description(plan), shared_plan["data"]
    if differing := [part for part in {**chiefs, **own} if own.get(part) != chiefs.get(part)]:
        raise UsageError(f"The data ({', '.join(differing)}) is not that of rank 0. Give every machine the same copy.")
    return plan


def _needs_all_ranks(plan: Plan) -> bool:
    has_work = plan.steps or plan.evaluation_owed or plan.mode is Mode.EVALUATE
    return bool(has_work) and not plan.settings.dry_run


def _added(plan: Plan) -> dict[str, Any]:
    """Returns what rank 0 has added to its command line, such as a drawn seed or a record's flags."""
    asked, given = plain(dict(plan.asked)), plain(dict(plan.invocation.given))
    return {name: value for name, value in asked.items() if value != given[name]}


def _description(plan: Plan) -> dict[str, Any]:
    return {**plan.fingerprints, "batch size": plan.data.batch_size, "steps": plan.schedule.total_steps}


def _own_flags(chiefs: Mapping[str, Any], invocation: Invocation) -> set[str]:
    """Those that differ from rank 0's and may, such as a machine's own path to the data."""
    own = invocation.shown(invocation.given)
    if own.keys() != chiefs.keys():
        raise UsageError("The workload has other flags than on rank 0. Give every machine the same code.")
    differing = {name for name in own if own[name] != chiefs[name]}
    for name in sorted(differing):
        if invocation.flag_set.specs[name].on_resume != "free":
            raise UsageError(
                f"{as_assignment(name, own[name])}, but rank 0 has {as_assignment(name, chiefs[name])}. "
                "The ranks of a launch train one model, so give them one command line."
            )
    return differing


def _settings(shared_plan: SharedPlan, invocation: Invocation, own_flags: set[str]) -> Settings:
    added = {name: value for name, value in shared_plan["added"].items() if name not in own_flags}
    values = {**invocation.given, **typed(added, invocation.flag_set, None, "Rank 0")}
    origins = {name: Origin(*origin) for name, origin in shared_plan["origins"].items()}
    return Settings(values, origins, shared_plan["replica_count"], shared_plan["trained_on"], shared_plan["has_record"])
