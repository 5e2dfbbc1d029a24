"""Assesses how closely a resumed run follows one that was never interrupted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from estimator_harness.distributed.cluster import Cluster
from estimator_harness.engine.core.draws.unsaved_state import find_unsaved_state
from estimator_harness.engine.core.graph_analysis.per_rank_state import per_rank_variables_read_by_updates

EXACT = "exact"
"""The resumed run ends on the same weights, bit for bit."""
SAME_DATA = "same data"
"""The same examples follow in the same order, but rounding or random draws may differ."""
WEIGHTS_ONLY = "weights only"
"""The checkpoint is restored, but other examples may follow."""


class Guarantee(NamedTuple):
    """What a resume promises, and why."""

    level: str
    """`EXACT`, `SAME_DATA` or `WEIGHTS_ONLY`."""
    reason: str
    """A clause that can follow "because"."""

    def __str__(self) -> str:
        return f"{self.level}, because {self.reason}"


@dataclass(frozen=True, kw_only=True)
class Resume:
    """How a launch compares with the recorded launch that saved its checkpoint.

    No field has a default, so that a caller cannot get `EXACT` by leaving a question unanswered.
    """

    recorded_numerics: Mapping[str, str]
    """The result of `describe_numerics` in the recorded launch."""
    numerics: Mapping[str, str]
    """The result of `describe_numerics` in this launch."""
    order_changes: Sequence[str]
    """The changes that make other examples follow, such as a new seed or batch size."""
    replica_batches_changed: bool
    """Whether the input makes a batch for each replica, and the number of replicas has changed."""
    other_differences: Sequence[str]
    """The caller's further reasons why the same examples may give other weights, such as edited code."""
    input_differences: Sequence[str]
    """The reasons why the input may not go on with the same examples, such as a generator that reads the clock."""
    data_is_fingerprinted: bool
    """Whether the data of the two launches was compared by its fingerprints."""


def assess(resume: Resume | None, train_op: Any, cluster: Cluster) -> Guarantee:
    """Returns the guarantee of a launch that resumes. The training graph must be complete, and the default graph.

    `resume` is `None` if the checkpoint has no record to compare with.
    """
    if resume is None:
        return Guarantee(WEIGHTS_ONLY, "the checkpoint comes with no record of its data order")
    if resume.order_changes:
        return Guarantee(WEIGHTS_ONLY, f"other examples follow ({'; '.join(resume.order_changes)})")
    if resume.replica_batches_changed:
        return Guarantee(WEIGHTS_ONLY, "the input_fn makes batches for each replica, and their number has changed")
    if resume.input_differences:
        return Guarantee(WEIGHTS_ONLY, "; ".join(resume.input_differences))

    reasons = [
        *numerics_changes(resume.recorded_numerics, resume.numerics),
        *resume.other_differences,
        *_differences_between_ranks(train_op, cluster),
        *find_unsaved_state(train_op)[:1],
    ]
    if reasons:
        return Guarantee(SAME_DATA, "; ".join(reasons))
    unchanged = "code, threads, stack, CPU kind, kernels and rank count are unchanged"
    if resume.data_is_fingerprinted:
        return Guarantee(EXACT, f"seed, data, {unchanged}")
    return Guarantee(
        EXACT, f"seed, example count, {unchanged}; the examples have no fingerprint, and are taken on trust"
    )


def numerics_changes(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """Returns a clause for each entry in which two launches' numerics differ. An entry that one lacks is skipped."""
    return [f"{key} changed from {before[key]} to {now[key]}" for key in now if before.get(key, now[key]) != now[key]]


def _differences_between_ranks(train_op: Any, cluster: Cluster) -> list[str]:
    reasons = []
    if not cluster.sums_in_a_fixed_order:
        reasons.append("HOROVOD_FUSION_THRESHOLD lets the order of sums vary")
    if cluster.shard.count > 1 and (names := per_rank_variables_read_by_updates(train_op)):
        reasons.append(f"each rank has its own {names[0]}, and only rank 0's was saved")
    return reasons
