"""Translates a workload's plan into the plain values from which the core assesses the resume guarantee."""

from estimator_harness.distributed.cluster import Cluster
from estimator_harness.engine.core.guarantee import Guarantee, Resume, assess
from estimator_harness.engine.core.numerics import describe_numerics
from estimator_harness.engine.training.resume_state import ResumeState
from estimator_harness.hardware.cpu_kernels import choice
from estimator_harness.hardware.devices import gpu_names
from estimator_harness.inputs.fingerprints import FILES
from estimator_harness.options.settings import Settings
from estimator_harness.planning.plan import Plan
from estimator_harness.run_folder.code import recorded_code
from estimator_harness.run_folder.code.workload_code import code_of
from estimator_harness.run_folder.history import Launch


def numerics_of(settings: Settings, cluster: Cluster) -> dict[str, str]:
    """Returns the description of everything that decides how a launch with these settings rounds its sums."""
    kernel_options = ["use_xla"] * settings.use_xla + [f"use_amp={settings.amp_dtype}"] * settings.use_amp
    if settings.num_gpus and settings.deterministic:
        kernel_options.append("deterministic")
    if not (settings.num_gpus or settings.use_xla) and (own := choice.description()):
        kernel_options.append(own)
    return describe_numerics(
        cluster,
        intra_op_threads=settings.intra_op_parallelism_threads,
        inter_op_threads=settings.inter_op_parallelism_threads,
        gpus=gpu_names()[: settings.num_gpus],
        kernel_options=kernel_options,
        mirroring=_mirroring(settings),
    )


def guarantee_of(plan: Plan, numerics: dict[str, str], state: ResumeState, cluster: Cluster) -> Guarantee:
    """Returns the guarantee of a plan that resumes. The training graph must be complete, and the default graph."""
    return assess(_compare_with_record(plan, numerics, state), state.train_op, cluster)


def _compare_with_record(plan: Plan, numerics: dict[str, str], state: ResumeState) -> Resume | None:
    if not (record := plan.record) or record.start.numerics is None:
        return None
    batches_per_replica = callable(plan.data.train) and not plan.yields_global_batches(plan.data.train)
    files_were_compared = FILES in plan.opened_data.fingerprints and FILES in (record.start.data or {})
    return Resume(
        recorded_numerics=record.start.numerics,
        numerics=numerics,
        order_changes=list(map(str, plan.order_changes)),
        replica_batches_changed=batches_per_replica and record.replica_count not in (None, plan.settings.replica_count),
        other_differences=[*_other_differences(plan, record), *state.doubts.steps],
        input_differences=state.doubts.input,
        data_is_fingerprinted=bool(plan.data.fingerprints) or files_were_compared,
    )


def _other_differences(plan: Plan, record: Launch) -> list[str]:
    reasons = []
    if not recorded_code.has_files(record):
        reasons.append("an earlier version of the harness made the checkpoint, and recorded no digests of the code")
    elif edits := code_of(plan.invocation.workload, plan.records_dir, record).changes:
        reasons.append(f"the code has changed ({recorded_code.summary_of(edits)})")
    if plan.settings.num_gpus and not plan.settings.deterministic:
        reasons.append("--nodeterministic lets GPU kernels vary")
    return reasons


def _mirroring(settings: Settings) -> str:
    if settings.replica_count == 1:
        return "none"
    return f"{settings.replica_count} devices, {settings.all_reduce_alg or ('nccl' if settings.num_gpus else 'copy')}"
