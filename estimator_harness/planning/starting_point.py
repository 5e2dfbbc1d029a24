"""Where a launch starts: the run's own checkpoint, else a warm start, else a seed."""

import dataclasses
import secrets
from collections.abc import Mapping

from estimator_harness.errors import UsageError
from estimator_harness.options.common import MAX_SEED
from estimator_harness.options.settings import Settings
from estimator_harness.paths import AnyPath, as_path
from estimator_harness.planning import folder_checks, recorded_flags
from estimator_harness.planning.invocation import Invocation
from estimator_harness.planning.plan import Mode, Plan
from estimator_harness.run_folder import checkpoints, clean, history, hparams, keeper, records
from estimator_harness.run_folder.checkpoints import Checkpoint
from estimator_harness.run_folder.history import Launch
from estimator_harness.workload import WarmStart, Workload


def newest_not_damaged(model_dir: AnyPath, damaged: Mapping[Checkpoint, str]) -> Checkpoint | None:
    start = next((found for found in reversed(checkpoints.in_folder(model_dir)) if found not in damaged), None)
    if damaged and not start:
        listed = "".join(f"\n  {checkpoint.name}: {reason}" for checkpoint, reason in damaged.items())
        raise UsageError(f"Every checkpoint in {model_dir} is damaged:{listed}\n{folder_checks.ways_out(model_dir)}")
    return start


def with_own_record(
    invocation: Invocation, settings: Settings, mode: Mode, start: Checkpoint | None
) -> tuple[Settings, Launch | None]:
    if start is None:
        return settings, None
    if mode is Mode.TRAIN:
        record = history.maker_of(records.launches_in(start.folder, invocation.flag_set), start.step)
        return recorded_flags.for_resuming(invocation, settings, record) if record else settings, record
    record = records.record_of(start.prefix, invocation.flag_set)
    return recorded_flags.for_reading(invocation, settings, record) if record else settings, record


def recorded_or_new_seed(record: Launch | None, model_dir: AnyPath | None) -> int:
    # A launch that was killed before its first checkpoint has left its seed only in hparams.json.
    recorded = (
        record.flags.get("seed") if record else None,
        hparams.read(model_dir).get("seed") if model_dir else None,
    )
    return next(
        (seed for seed in recorded if isinstance(seed, int) and 0 <= seed <= MAX_SEED), secrets.randbelow(2**31)
    )


def is_warm(record: Launch | None, workload: Workload, settings: Settings) -> bool:
    """Whether step 0 holds the asked warm start already. Its source may since have moved on, or gone."""
    asked = workload.asked_warm_start(settings)
    return bool(record and asked and record.start.get("warm_start") and record.flags.get(asked.flag) == asked.path)


def warm_start_record(invocation: Invocation, settings: Settings) -> Launch | None:
    asked = invocation.workload.asked_warm_start(settings)
    prefix = checkpoints.find_prefix(as_path(asked.path)) if asked else None
    return records.record_of(prefix, invocation.flag_set) if prefix else None


def find_warm_start(workload: Workload, settings: Settings, model_dir: AnyPath) -> WarmStart | None:
    asked = workload.asked_warm_start(settings)
    if asked is None:
        return None
    prefix = checkpoints.find_prefix(as_path(asked.path))
    if prefix is None:
        raise UsageError(
            f"--{asked.flag}={asked.path}: there is no checkpoint. Name a run folder, or a prefix such as "
            "RUN/model.ckpt-100."
        )
    folder_checks.check_has_no_wildcard(prefix, asked.flag)
    if settings.clean and as_path(f"{prefix}.index").resolve() in [p.resolve() for p in clean.own_files(model_dir)]:
        raise UsageError(f"--clean would delete --{asked.flag}={asked.path}. Use another --model_dir.")
    return dataclasses.replace(asked, path=str(prefix))


def has_only_initial_weights(plan: Plan) -> bool:
    """As after running out of memory in the first step. Other flags then begin the run anew, and lose nothing."""
    launches = history.read(plan.model_dir)
    saved_more = any(launch.last_step or launch.mode != history.TRAIN for launch in launches)
    has_results = keeper.ranking(plan.model_dir) or plan.damaged or checkpoints.without_index(plan.model_dir)
    return plan.first_step == 0 and bool(launches) and not (saved_more or has_results)
