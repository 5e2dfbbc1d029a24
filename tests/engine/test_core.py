"""The engine's core, attached to a hand-written Estimator that has no workload and no flags."""

import ast
import contextlib
import dataclasses
import os
import signal
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from support.command_line import differing_weights, saved_steps

import estimator_harness.config_utils  # noqa: F401  # It revives Estimator.
from estimator_harness.base.errors import WriteFailed
from estimator_harness.distributed.cluster import Cluster
from estimator_harness.engine import core
from estimator_harness.engine.core import guarantee
from estimator_harness.engine.core.attach import attach
from estimator_harness.engine.core.background_writer import BackgroundWriter
from estimator_harness.engine.core.numerics import describe_numerics
from estimator_harness.engine.core.saving_hook import NonFiniteWeights, SavePolicy, SavingHook
from estimator_harness.engine.core.step_hook import StopBeforeFirstStep
from estimator_harness.hardware.signals import StopSignal
from estimator_harness.run_folder import checkpoints

v1 = tf.compat.v1
LAST_STEP = 10
UNCHANGED = guarantee.Resume(
    recorded_numerics=describe_numerics(Cluster()),
    numerics=describe_numerics(Cluster()),
    order_changes=(),
    replica_batches_changed=False,
    other_differences=(),
    input_differences=(),
    data_is_fingerprinted=True,
)


def model_fn(features, labels, mode, params):
    weights = v1.get_variable("weights", [3, 1])
    features = tf.nn.dropout(features, 0.5) if params.get("dropout") else features
    loss = tf.reduce_mean(tf.square(tf.matmul(features, weights) - labels))
    step = v1.train.get_global_step()
    rate = tf.where(step < params.get("breaks_after", LAST_STEP), 0.1, np.inf)
    train_op = v1.train.MomentumOptimizer(rate, 0.9).minimize(loss, step)
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


def batches(first_step):
    def batch(step):
        features = tf.random.stateless_normal([4, 3], [0, step])
        return features, tf.reduce_sum(features, axis=1, keepdims=True)

    return tf.data.Dataset.range(first_step, LAST_STEP).map(batch)


def estimator_in(folder, **params):
    config = tf.estimator.RunConfig(str(folder), tf_random_seed=0, save_checkpoints_steps=1)
    return tf.estimator.Estimator(model_fn, config=config, params=params)


class Hook(SavingHook):
    """Assesses the guarantee of an unchanged resume, and sends itself SIGTERM during the step `signal_at`."""

    signal_at = None

    def begin(self):
        super().begin()
        self.guarantee = guarantee.assess(UNCHANGED, self.spec.train_op, self.cluster)

    def step_request(self):
        if self.step + 1 == self.signal_at:
            os.kill(os.getpid(), signal.SIGTERM)
        return super().step_request()


def train(estimator, signal_at=None, keep=0, **policy):
    folder = Path(estimator.model_dir)
    folder.mkdir(exist_ok=True)
    first_step = newest.step if (newest := checkpoints.newest(folder)) else 0
    with StopSignal() as listener, BackgroundWriter(folder, is_chief=True, keep=keep) as writer:
        policy = SavePolicy(at_start=newest is None, **policy)
        hook = Hook(range(first_step, LAST_STEP), listener, Cluster(), writer, policy)
        hook.signal_at = signal_at
        with contextlib.suppress(StopBeforeFirstStep):
            attach(estimator, hook).train(lambda: batches(first_step))
    return hook


def test_a_signal_saves_and_the_resume_ends_on_the_bits_of_an_unbroken_run(tmp_path):
    stock, unbroken, broken = (estimator_in(tmp_path / name) for name in ("stock", "unbroken", "broken"))
    stock.train(lambda: batches(0), max_steps=LAST_STEP)
    train(unbroken, at_step=lambda step: step % 4 == 0)
    assert saved_steps(tmp_path / "unbroken") == [0, 4, 8, 10]
    assert not differing_weights(tmp_path / "unbroken", tmp_path / "stock")

    assert train(broken, signal_at=3).is_signalled
    assert saved_steps(tmp_path / "broken") == [0, 3]
    resumed = train(broken)
    assert (resumed.is_signalled, resumed.step, resumed.guarantee.level) == (False, LAST_STEP, "exact")
    assert not differing_weights(tmp_path / "broken", tmp_path / "unbroken")

    finished = train(broken)
    assert (finished.step, saved_steps(tmp_path / "broken")) == (LAST_STEP, [0, 3, 10])
    assert attach(broken, finished).evaluate(lambda: batches(0)) == stock.evaluate(lambda: batches(0))
    assert broken.config.save_checkpoints_steps == 1


def test_the_clock_saves_and_a_stateful_random_op_lowers_the_guarantee(tmp_path):
    hook = train(estimator_in(tmp_path, dropout=True), keep=3, every_seconds=1e-9)
    assert saved_steps(tmp_path) == [8, 9, 10]
    assert str(hook.guarantee).startswith("same data, because the stateful random op dropout/")


def test_weights_that_are_not_finite_are_not_saved(tmp_path):
    with pytest.raises(NonFiniteWeights, match="weights"):
        train(estimator_in(tmp_path, breaks_after=2), at_step=lambda step: True)
    assert saved_steps(tmp_path) == [0, 1, 2]


@pytest.mark.parametrize(
    ("changes", "start"),
    [
        ({}, "exact, because seed, data,"),
        ({"data_is_fingerprinted": False}, "exact, because seed, example count,"),
        ({"numerics": describe_numerics(Cluster(), intra_op_threads=999)}, "same data, because threads changed"),
        ({"other_differences": ["the code has changed"]}, "same data, because the code has changed"),
        ({"input_differences": ["a generator uses the clock"]}, "weights only, because a generator uses the clock"),
        ({"order_changes": ["a new seed"]}, "weights only, because other examples follow (a new seed)"),
        ({"replica_batches_changed": True}, "weights only, because the input_fn makes batches for each replica"),
        (None, "weights only, because the checkpoint comes with no record"),
    ],
)
def test_the_guarantee_follows_from_plain_values(changes, start):
    resume = None if changes is None else dataclasses.replace(UNCHANGED, **changes)
    with tf.Graph().as_default():
        assert str(guarantee.assess(resume, tf.no_op(), Cluster())).startswith(start)


def test_the_writer_skips_the_jobs_after_a_failure_and_raises_it(tmp_path):
    done = []
    with pytest.raises(WriteFailed, match="No such file"), BackgroundWriter(tmp_path, is_chief=True) as writer:
        writer.submit(lambda: done.append("before"))
        writer.submit((tmp_path / "missing" / "file").touch)
        writer.submit(lambda: done.append("after"))
    assert done == ["before"]


def test_the_core_imports_no_flags_plan_workload_or_other_part_of_the_engine():
    imported = set()
    for path in Path(core.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                assert not node.level
                imported |= {f"{node.module}.{alias.name}" for alias in node.names}
            elif isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
    allowed = ("engine.core", "distributed", "inputs", "hardware", "run_folder", "tf1", "base")
    ours = {name for name in imported if name.startswith("estimator_harness")}
    assert ours
    assert not {name for name in ours if not name.startswith(tuple(f"estimator_harness.{part}." for part in allowed))}
