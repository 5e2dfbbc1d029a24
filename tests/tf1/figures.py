"""Computes the figures of the cases in `cases/`, on TensorFlow 1.15.5 or under `run --tf1`.

    python tests/tf1/figures.py --record crf               # on 1.15.5: writes tests/reference/tf1/crf.json
    estimator-harness run --tf1 tests/tf1/figures.py crf   # compares with that file; a case's name may follow

A case is a public function of a module in `cases/`. It runs in a graph of its own, and returns a dictionary of tensors
or plain values. Its figures are those values, its variables with their initial values, the sizes of the graph's
collections, and the gradients with respect to the variables and to the tensors from `given`.
"""

import argparse
import importlib
import json
import sys
import traceback
import zlib
from pathlib import Path

import numpy as np
import tensorflow as tf

REFERENCE = Path(__file__).resolve().parents[1] / "reference" / "tf1"
TOLERANCE = 1e-5
_INPUTS = "inputs of the case"
_COLLECTIONS = ("losses", "regularization_losses", "update_ops", "model_variables", "summaries", "table_initializer")
_LARGEST_KEPT_WHOLE = 24


def numbers(name, shape, low=-1.0, high=1.0):
    """Returns float32 numbers that depend on the name alone."""
    return np.random.RandomState(zlib.crc32(name.encode())).uniform(low, high, shape).astype("float32")


def given(name, shape, low=-1.0, high=1.0):
    """Returns a constant input. The gradient with respect to it is among the case's figures."""
    tensor = tf.constant(numbers(name, shape, low, high))
    tf.add_to_collection(_INPUTS, (name, tensor))
    return tensor


def started_session():
    """Returns a session whose random variables have values that depend on their names alone."""
    session = tf.Session(config=tf.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1))
    session.run([tf.global_variables_initializer(), tf.local_variables_initializer(), tf.tables_initializer()])
    chosen = [each for each in tf.global_variables() if each in tf.trainable_variables() or _draw_behind(each)]
    chosen = [each for each in chosen if each.dtype.is_floating]
    feeds = {}
    for variable, initial in zip(chosen, session.run(chosen)):
        fan_in = max(np.prod(initial.shape[:-1]), 1)
        noise = numbers(variable.op.name, initial.shape)
        feeds[variable.initializer.inputs[1]] = (
            noise * (3 / fan_in) ** 0.5 if _draw_behind(variable) else initial + noise / 4
        )
    session.run([each.initializer for each in chosen], feeds)
    return session


def raised(function, *arguments, **named):
    """Returns the name of the error that a call raises, or None."""
    try:
        function(*arguments, **named)
    except Exception as error:
        return type(error).__name__
    return None


def figures_of(case):
    with tf.Graph().as_default() as graph:
        outputs = _flattened("", case())
        graph._unsafe_unfinalize()
        tensors = {name: value for name, value in outputs.items() if _is_tensor(value)}
        variables = tf.global_variables() + tf.local_variables()
        found = {"collections": {key: len(tf.get_collection(key)) for key in _COLLECTIONS if tf.get_collection(key)}}
        gradients = _gradients(tensors)
        with tf.Session() as session:
            found["variables"] = {each.op.name: _described(each, session) for each in variables}
        with started_session() as session:
            values, found["gradients"] = session.run([tensors, gradients])
        found["gradients"] = {name: _plain(value) for name, value in found["gradients"].items()}
        found["outputs"] = {name: _plain(value) for name, value in dict(outputs, **values).items()}
    return {key: value for key, value in found.items() if value}


def _is_tensor(value):
    return isinstance(value, (tf.Tensor, tf.SparseTensor, tf.Variable))


def _flattened(path, value):
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, (list, tuple)) and not all(isinstance(each, (bool, int, float, str)) for each in value):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return {path: value}
    parts = [_flattened(f"{path}.{key}".lstrip("."), each) for key, each in value.items()]
    return {name: each for part in parts for name, each in part.items()}


def _gradients(tensors):
    """Returns the gradients of a weighted sum of the outputs. A case opts out with a name that starts with `_`."""
    sources = dict(tf.get_collection(_INPUTS), **{each.op.name: each for each in tf.trainable_variables()})
    terms = [
        tf.reduce_sum(
            value * tf.reshape(tf.cos(tf.cast(tf.range(tf.size(value)), value.dtype) + len(name)), tf.shape(value))
        )
        for name, value in sorted(tensors.items())
        if isinstance(value, tf.Tensor) and value.dtype in (tf.float32, tf.float64) and not name.startswith("_")
    ]
    if not (terms and sources):
        return {}
    found = zip(sources, tf.gradients(terms, list(sources.values())))
    return {name: tf.convert_to_tensor(gradient) for name, gradient in found if gradient is not None}


def _draw_behind(variable):
    """Returns the random op that a variable's initial value comes from, if there is one."""
    waiting, seen = [variable.initializer], set()
    while waiting:
        op = waiting.pop()
        if "Random" in op.type or "TruncatedNormal" in op.type:
            return op
        if op not in seen and op.type not in ("Shape", "ZerosLike"):
            seen.add(op)
            waiting += [each.op for each in op.inputs]
    return None


def _described(variable, session):
    """A random initial value is told by its distribution, and by what two fixed draws become."""
    kind = (
        "trainable"
        if variable in tf.trainable_variables()
        else "local"
        if variable in tf.local_variables()
        else "saved"
    )
    described = [kind, variable.dtype.base_dtype.name, str(variable.shape)]
    draw, initial = _draw_behind(variable), variable.initializer.inputs[1]
    if not draw:
        try:
            return [*described, _plain(np.unique(session.run(initial)))]
        except tf.errors.FailedPreconditionError:
            return [*described, "from another variable"]
    shape = draw.outputs[0].shape.as_list()
    ends = [float(np.mean(np.abs(session.run(initial, {draw.outputs[0]: np.full(shape, at)})))) for at in (0.25, 1.0)]
    return [*described, draw.type.replace("Stateless", "").replace("V2", ""), ends]


def _plain(value):
    """Returns a value as JSON. A large array is told by its shape, some of its elements and three weighted means."""
    if isinstance(value, tf.SparseTensorValue):
        return [_plain(part) for part in value]
    if isinstance(value, bytes):
        return value.decode()
    if not isinstance(value, (np.ndarray, np.generic)):
        return [_plain(each) for each in value] if isinstance(value, (list, tuple)) else value
    flat = value.ravel()
    if flat.dtype.kind in "OSU":
        return [str(value.shape), [_plain(each) for each in flat.tolist()]]
    if flat.dtype.kind == "f" and flat.size > _LARGEST_KEPT_WHOLE:
        places = np.arange(flat.size)
        means = [np.mean(flat * np.cos(places * rate), dtype="float64") * flat.size**0.5 for rate in (0, 1, 2.3)]
        flat = np.concatenate([flat[np.linspace(0, flat.size - 1, 9).astype(int)], means, [np.abs(flat).max()]])
    shown = [float(f"{each:.8g}") for each in flat] if flat.dtype.kind == "f" else flat.tolist()
    return [f"{value.dtype} {value.shape}", shown]


def differences(path, expected, found, scale=1.0):
    """Yields a line for each figure that differs by more than the tolerance, relative to its array's largest."""
    if isinstance(expected, dict) and isinstance(found, dict):
        for key in sorted({*expected, *found}):
            yield from differences(f"{path} {key}", expected.get(key, "absent"), found.get(key, "absent"))
    elif isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        largest = max([1.0] + [abs(each) for each in expected if isinstance(each, float) and np.isfinite(each)])
        if any(line for pair in zip(expected, found) for line in differences(path, *pair, scale=largest)):
            yield f"{path}: expected {expected}, found {found}"
    elif isinstance(expected, float) and isinstance(found, float):
        if not np.isclose(
            found, expected, rtol=0, atol=TOLERANCE * max(scale, min(abs(expected), 1e30)), equal_nan=True
        ):
            yield f"{path}: expected {expected}, found {found}"
    elif expected != found:
        yield f"{path}: expected {expected}, found {found}"


def faults_of(family, only, record):
    module, file = importlib.import_module("cases." + family), REFERENCE / (family + ".json")
    cases = {
        name: case
        for name, case in vars(module).items()
        if getattr(case, "__module__", None) == module.__name__ and not name.startswith("_")
        if name in (only or [name])
    }
    if not cases:
        yield f"{family} has no such case"
    recorded = json.loads(file.read_text()) if file.exists() and (only or not record) else {}
    yield from (f"{name} is recorded, but is no case" for name in recorded.keys() - cases if not only)
    for name, case in cases.items():
        try:
            found = json.loads(json.dumps(figures_of(case)))
        except Exception:
            yield f"{name} raised {traceback.format_exc()}"
            continue
        if record:
            recorded[name] = found
        yield from differences(f"{family} {name}", recorded.get(name), found)
    if record:
        assert "estimator_harness" not in sys.modules, "Record on the real TensorFlow 1.15.5."
        lines = [f"{json.dumps(name)}: {json.dumps(each, sort_keys=True)}" for name, each in sorted(recorded.items())]
        file.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--record", action="store_true")
    parser.add_argument("families", help="names of files in cases/, separated by commas")
    parser.add_argument("only", nargs="*", help="names of cases")
    options = parser.parse_args()
    tf.logging.set_verbosity(tf.logging.ERROR)
    wrong = [line for family in options.families.split(",") for line in faults_of(family, options.only, options.record)]
    print("\n".join(wrong) or "All cases agree")
    sys.exit(bool(wrong))


if __name__ == "__main__":
    sys.modules["figures"] = sys.modules[__name__]  # The cases import it.
    main()
