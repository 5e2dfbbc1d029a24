"""Checks whether a checkpoint fits the network that changed flags would build."""

import tensorflow as tf

from estimator_harness.base import console
from estimator_harness.base.errors import UsageError
from estimator_harness.distributed.cluster import Cluster
from estimator_harness.engine.core.snapshots import GraphState
from estimator_harness.engine.model.checkpoint_fit import check_graph_fits
from estimator_harness.engine.model.workload_model import Model
from estimator_harness.hardware.signals import StopSignal
from estimator_harness.modes.process_setup import set_up
from estimator_harness.options.settings import COMMAND_LINE
from estimator_harness.planning.plan import Plan


def checkpoint_fits(plan: Plan, cluster: Cluster, signal: StopSignal) -> bool:
    """Returns whether the plan's checkpoint fits its training graph, which is built as in a dry run and never run."""
    plan = plan.with_settings(plan.settings.with_values({"dry_run": True}, COMMAND_LINE))
    try:
        with console.muted(), set_up(plan, cluster) as (plan, config), tf.Graph().as_default():
            spec = Model(plan, cluster, config, signal).build_for_training()
            check_graph_fits(GraphState(spec.scaffold), plan.checkpoint.prefix)
    except UsageError:
        return False
    return True
