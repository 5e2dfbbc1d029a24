"""Inspects a script's finished training graph and its functions for anything that a resume cannot repeat."""

from estimator_harness.engine.core.draws.unsaved_state import find_unsaved_state, python_functions_of
from estimator_harness.engine.core.python_state.sources import unrepeatable_sources
from estimator_harness.hardware import seeding
from estimator_harness.modes.script.journal.call import Call
from estimator_harness.modes.script.kernels import unrepeatable_settings
from estimator_harness.modes.script.process.seed import hash_seed
from estimator_harness.modes.script.training.repeatable_graph import RepeatableGraph


def unrepeatable_parts(call: Call, graph: RepeatableGraph) -> list[str]:
    """Returns the reasons why a resume of the call would not be exact."""
    train_op = graph.spec.train_op
    reasons = []
    with graph.attempting("inspect the training step"):
        reasons += find_unsaved_state(train_op)
    reasons += [*graph.position.unrepeatable, *graph.unordered, *unrepeatable_settings(graph.config)]
    with graph.attempting("inspect the script's functions"):
        functions = [call.input_fn, call.estimator._model_fn, *graph.position.python_functions]
        reasons += unrepeatable_sources([*functions, *python_functions_of(train_op)], without_hooks=True)
    reasons += graph.failures
    if seeding.seeded_from_the_clock() or seeding.looks_like_the_clock(graph.graph.seed):
        reasons.append("the script takes a seed from the clock")
    if hash_seed() is None:
        reasons.append("PYTHONHASHSEED is random, so the order of sets differs between launches")
    return reasons
