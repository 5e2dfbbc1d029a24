"""Where a launch starts: the run's own checkpoint, else a warm start, else a seed."""

import dataclasses
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from estimator_harness.api.workload import WarmStart, Workload
from estimator_harness.base.errors import UsageError
from estimator_harness.base.paths import AnyPath, as_path
from estimator_harness.options.common import MAX_SEED
from estimator_harness.options.secrets import without_secrets
from estimator_harness.options.settings import Settings
from estimator_harness.planning import folder_checks
from estimator_harness.planning.inheritance import recorded_flags
from estimator_harness.planning.inheritance.recorded_paths import names_the_same
from estimator_harness.planning.invocation import Invocation
from estimator_harness.planning.plan import Mode, Plan
from estimator_harness.run_folder import (
    checkpoint_copies,
    checkpoints,
    clean,
    history,
    history_events,
    hparams,
    layout,
    records,
)
from estimator_harness.run_folder.checkpoints import Checkpoint
from estimator_harness.run_folder.history import Launch


def find_checkpoint_dir(workload: Workload, settings: Settings, *, continues: bool) -> AnyPath:
    model_dir, own = as_path(settings.model_dir or ""), workload.checkpoint_folder
    if own and own.flag and settings[own.flag]:
        return as_path(settings[own.flag])
    if not own or not settings.model_dir:
        return model_dir
    if continues and (recorded := layout.checkpoint_folder_of(model_dir)):
        return recorded
    # The last is for a user who names the checkpoint folder itself, or its best/, to read from.
    is_reading = workload.flag_instead_of_training(settings) not in (None, "--dry_run")
    folders = [*(model_dir / name for name in own.names), *[model_dir] * is_reading]
    return next((folder for folder in folders if any(folder.glob("*.index"))), folders[0])


def newest_not_damaged(folder: AnyPath, damaged: Mapping[Checkpoint, str]) -> Checkpoint | None:
    start = next((found for found in reversed(checkpoints.in_folder(folder)) if found not in damaged), None)
    if damaged and not start:
        listed = "".join(f"\n  {checkpoint.name}: {reason}" for checkpoint, reason in damaged.items())
        raise UsageError(f"Every checkpoint in {folder} is damaged:{listed}\n{folder_checks.ways_out(folder)}")
    return start


def find_named(path: AnyPath, damaged: Mapping[Checkpoint, str]) -> tuple[AnyPath, Checkpoint | None]:
    """The folder that `path` is or lies in, and the checkpoint of ours that it means."""
    if path.is_dir():
        return path, newest_not_damaged(path, damaged)
    prefix = checkpoints.find_prefix(path)
    if not prefix or (step := checkpoints.step_of(prefix)) is None:
        return path.parent, None
    if reason := damaged.get(start := Checkpoint(path.parent, step)):
        raise UsageError(f"The checkpoint {prefix} is damaged: {reason}. Name another.")
    return path.parent, start


def launches_to_continue(invocation: Invocation, settings: Settings) -> list[Launch] | None:
    """Returns the launches of the run that training would continue, or None if there is no such run.

    An original trainer's checkpoints are a run without launches, if only the workload's importer can read them.
    """
    if not settings.model_dir or _lies_below_a_file(as_path(settings.model_dir)):
        return None
    model_dir, folder = as_path(settings.model_dir), find_checkpoint_dir(invocation.workload, settings, continues=True)
    run = model_dir if history.read(model_dir) or (owner := layout.run_that_owns(folder)) == folder else owner
    launches = records.launches_in(run, invocation.flag_set, folder)
    return launches if launches or any(folder.glob("*.index")) else None


def _lies_below_a_file(path: AnyPath) -> bool:
    """Such a path has no record to read, and the folder checks refuse it."""
    return path.is_file() or (isinstance(path, Path) and any(parent.is_file() for parent in path.parents))


def with_own_record(
    invocation: Invocation, settings: Settings, mode: Mode, start: Checkpoint | None
) -> tuple[Settings, Launch | None]:
    if start is None:
        return settings, None
    if mode is Mode.TRAIN:
        launches = records.launches_in(_run_to_resume(settings, start), invocation.flag_set, start.folder)
        record = history.launch_that_saved(launches, start.step)
    else:
        record = records.record_of(start.prefix, invocation.flag_set)
        settings = recorded_flags.for_reading(invocation, settings, record) if record else settings
    if not (record and record.flags) or record.mode == history_events.ADOPTED:
        settings = recorded_flags.told_by_variables(invocation.workload, settings, start)
    return settings, record


def with_record_of_export(
    invocation: Invocation, settings: Settings, folder: AnyPath
) -> tuple[Settings, Launch | None]:
    """For a SavedModel that lies directly in a run's folder."""
    launches = history.read(folder.parent) if (folder / "saved_model.pb").is_file() else []
    record = records.latest_training(launches)
    return (recorded_flags.for_reading(invocation, settings, record) if record else settings), record


def _run_to_resume(settings: Settings, start: Checkpoint) -> AnyPath:
    """The folder whose records describe `start`. It is another if only the checkpoint folder was named again."""
    model_dir = as_path(settings.model_dir or "")
    owner = layout.run_that_owns(start.folder) if start.folder != model_dir else model_dir
    if owner.resolve() in (model_dir.resolve(), start.folder.resolve()):
        return model_dir
    if not (launches := history.read(model_dir)):
        return owner
    raise UsageError(
        f"The checkpoints in {start.folder} belong to the run in {owner}, and --model_dir={model_dir} holds another, "
        f"of {len(launches)} launch(es). Use --model_dir={owner}."
    )


def recorded_or_new_seed(record: Launch | None, model_dir: AnyPath | None) -> int:
    # A launch that was killed before its first checkpoint has left its seed only in hparams.json.
    recorded = (
        record.flags.get("seed") if record else None,
        hparams.read(model_dir).get("seed") if model_dir else None,
    )
    return next(
        (seed for seed in recorded if isinstance(seed, int) and 0 <= seed <= MAX_SEED), secrets.randbelow(2**31)
    )


def is_warm(record: Launch | None, invocation: Invocation, settings: Settings) -> bool:
    """Whether step 0 holds the asked warm start already. Its source may since have moved on, or gone."""
    asked = invocation.workload.asked_warm_start(settings)
    if not (record and asked and record.start.warm_start):
        return False
    spec = invocation.flag_set.specs.get(asked.flag)
    return bool(spec and any(names_the_same(record, spec, path) for path in (asked.path, without_secrets(asked.path))))


def warm_start_record(invocation: Invocation, settings: Settings) -> Launch | None:
    asked = invocation.workload.asked_warm_start(settings)
    prefix = checkpoints.find_prefix(as_path(asked.path)) if asked else None
    return records.record_of(prefix, invocation.flag_set) if prefix else None


def find_warm_start(
    asked: WarmStart, workload: Workload, settings: Settings, checkpoint_dir: AnyPath
) -> tuple[WarmStart, Mapping[str, Any] | None]:
    """With the very prefix for its path, and with the arrays if it is a foreign checkpoint."""
    path = as_path(asked.path)
    prefix = checkpoints.find_prefix(path)
    is_ours = prefix is not None and checkpoints.step_of(prefix) is not None
    values = asked.importer(path) if asked.importer and not is_ours else None
    if prefix is None and not values:
        raise UsageError(
            f"--{asked.flag}={asked.path}: there is no checkpoint. Name a run folder, or a prefix such as "
            "RUN/model.ckpt-100."
        )
    prefix = path if prefix is None or values else prefix
    folder_checks.check_has_no_wildcard(prefix, asked.flag)
    own = (*clean.own_files(checkpoint_dir), *workload.own_files(settings, checkpoint_dir))
    at_risk = [each.resolve() for each in own] if workload.starts_over(settings) else []
    index = as_path(f"{prefix}.index").resolve()
    if any(each == index or (values and prefix.resolve() in (each, each.parent)) for each in at_risk):
        fate = "--clean would delete" if settings.clean else "Starting afresh would move"
        raise UsageError(f"{fate} --{asked.flag}={asked.path}. Use another --model_dir.")
    return dataclasses.replace(asked, path=str(prefix)), values


def has_only_initial_weights(plan: Plan) -> bool:
    """As after running out of memory in the first step. Other flags then begin the run anew, and lose nothing."""
    launches = history.read(plan.model_dir)
    saved_more = any(launch.last_step or launch.mode != history_events.TRAIN for launch in launches)
    has_results = (
        checkpoint_copies.ranking(plan.checkpoint_dir) or plan.damaged or checkpoints.without_index(plan.checkpoint_dir)
    )
    return plan.first_step == 0 and bool(launches) and not (saved_more or has_results)
