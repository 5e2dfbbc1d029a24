"""Makes a launch's one `Estimator.train` call, and turns its failures into messages that name the cause."""

import re

import tensorflow as tf

from estimator_harness.base.errors import UsageError
from estimator_harness.engine.core.attach import attach
from estimator_harness.engine.core.saving_hook import NonFiniteWeights
from estimator_harness.engine.core.step_hook import StepHook, StopBeforeFirstStep
from estimator_harness.engine.model.workload_model import Model
from estimator_harness.hardware.seeding import seed_process
from estimator_harness.tf1.old_code_errors import explained_for_workloads


def run_steps(model: Model, hook: StepHook, seed: int) -> None:
    """Trains the workload's model under `hook`, until the hook stops the training."""
    seed_process(seed)  # Seeding again keeps the graph independent of what the workload's `data` function drew.
    try:
        # Callers explain the errors of old code too, but only after the history is written.
        with explained_for_workloads(), model.training() as input_fn:
            attach(model.estimator(), hook).train(input_fn)
    except StopBeforeFirstStep:
        return
    except tf.compat.v1.train.NanLossDuringTrainingError:
        raise model.input.divergence_error("The loss", hook.step + 1) from None
    except NonFiniteWeights as variable:
        raise model.input.divergence_error(str(variable), hook.step) from None
    except ValueError as error:
        if "when determinism is enabled" in str(error):
            operation = str(error).strip().rpartition("ValueError: ")[2].partition(" ")[0]
            raise _nondeterminism_error(operation) from None
        raise
    except tf.errors.OpError as error:
        model.cluster.check(error)
        if isinstance(error, tf.errors.UnimplementedError) and re.search(r"[Dd]eterminis(tic|m)\b", error.message):
            raise _nondeterminism_error(f"{error.op.name} ({error.op.type})" if error.op else "An operation") from None
        # On a step with summaries, a histogram of a non-finite value fails the step before the loss can be checked.
        if re.search("(Nan|Infinity) in (summary h|H)istogram", error.message):
            raise model.input.divergence_error("A value in a histogram summary", hook.step + 1) from None
        model.input.diagnose_training_step(hook.step)
        raise
    model.cluster.check()
    if not hook.was_stopped and not model.signal.ends_work:
        raise model.input.end_of_input_error(hook.step)


def _nondeterminism_error(operation: str) -> UsageError:
    return UsageError(
        f"{operation} cannot repeat bit for bit on a GPU. Replace it, or use --nodeterministic, "
        "with which a resume sees the same data but may round differently."
    )
