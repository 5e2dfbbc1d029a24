"""Run on TensorFlow 1.15.5, this lists what `tf.contrib` held, and the signatures of its public names.

It writes `estimator_harness/tf1/names/contrib_layout.json` and `tests/reference/tf1/signatures.json`.
"""

import importlib
import json
import re
import types
from pathlib import Path

import tensorflow as tf
from signatures import signature_of

ROOT = Path(__file__).resolve().parents[2]
WITH_DEEP_PATHS = re.findall(
    r"\w+",
    """cluster_resolver compiler crf cudnn_rnn data distribute distributions estimator feature_column framework image
    layers learn legacy_seq2seq lookup losses metrics mixed_precision nn opt predictor rnn saved_model seq2seq signal
    slim stateless summary tensorboard tpu training util""",
)
SKIPPED = re.compile(r"test|benchmark|example[s.]|\.gen_|_pb2_grpc|setup$|pip_package|\.utils\.inspect|\.cli")
NOT_NAMES = {"absolute_import", "division", "print_function", "unicode_literals", "make_all", "remove_undocumented"}


def imported(path):
    return importlib.import_module(("tensorflow.contrib." + path).rstrip("."))


def deep_modules(family):
    top = Path(tf.contrib.__file__).parent
    for file in sorted((top / family).rglob("*.py")):
        path = ".".join(file.relative_to(top).with_suffix("").parts).replace(".__init__", "")
        if path != family and not SKIPPED.search(path):
            try:
                yield path, imported(path)
            except ImportError as error:
                print("Left out:", path, error)


def public_values(module):
    return {name: getattr(module, name) for name in dir(module) if not name.startswith("_") and name not in NOT_NAMES}


def own_values(path, module):
    """What a deep module defines or exports, but not what it merely uses."""
    if path == "tpu.python.ops.tpu_ops":  # Hundreds of generated names, which only a TPU can run.
        return {}
    is_package = hasattr(module, "__path__") or path.startswith("tpu.")
    return {
        name: value
        for name, value in vars(module).items()
        if not name.startswith("__") and name not in NOT_NAMES and not isinstance(value, types.ModuleType)
        if name in getattr(module, "__all__", ())
        or (is_package and not name.startswith("_"))
        or str(getattr(value, "__module__", "")).endswith(path)
        or (name.isupper() and not name.startswith("_"))
    }


def main():
    folder = Path(tf.contrib.__file__).parent
    families = {file.parent.name for file in folder.glob("*/__init__.py")}
    families |= set(public_values(tf.contrib._load() if hasattr(tf.contrib, "_load") else tf.contrib))
    families = sorted(families, key=lambda name: (name in ("slim", "learn", "eager", "checkpoint"), name))
    modules = {}
    for family in families:
        values = public_values(getattr(tf.contrib, family, None) or object())
        modules[family] = values if family in WITH_DEEP_PATHS else dict(values, python=None)
    modules["slim.nets"] = public_values(imported("slim.nets"))
    modules["losses.metric_learning"] = public_values(tf.contrib.losses.metric_learning)
    public = set(modules)
    for family in WITH_DEEP_PATHS:
        for path, module in deep_modules(family):
            modules.setdefault(path, own_values(path, module))
    by_object = {id(imported(path)): path for path in modules if path not in public}
    by_object.update({id(tf.contrib.losses): "losses", id(tf.contrib.metrics): "metrics"})

    first_names, layout, signatures = {}, {}, {}
    for path, values in modules.items():
        words = []
        for name, value in sorted(values.items()):
            full = path + "." + name
            if isinstance(value, types.ModuleType):
                is_a_leak = path == "slim" and id(value) not in by_object  # It re-exports what its parts import.
                if full not in modules and not is_a_leak:
                    words.append(name + "=" + by_object[id(value)] if id(value) in by_object else name)
                continue
            first = first_names.setdefault(id(value), full) if callable(value) else None
            namesake = path.partition(".")[0] + "." + name
            if path not in public and modules[path.partition(".")[0]].get(name, main) is value:
                first = namesake
            words.append(name if first in (None, full) else name + "=" + first)
            if first == full and path.partition(".")[0] in WITH_DEEP_PATHS:
                signatures[full] = signature_of(value)
        layout[path] = " ".join(words)

    def write(path, entries):
        lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in sorted(entries.items())]
        (ROOT / path).write_text("{\n" + ",\n".join(lines) + "\n}\n")

    write("estimator_harness/tf1/names/contrib_layout.json", layout)
    write("tests/reference/tf1/signatures.json", signatures)


if __name__ == "__main__":
    main()
