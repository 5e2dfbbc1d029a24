"""Lets old code load a checkpoint in which Keras variables have TensorFlow 2's names.

Under `--tf1` the variables have 1.15's names: `lstm/kernel` for `lstm/lstm_cell/kernel`, and `vg_g16` for `vgg16`. A
run that began with TensorFlow 2's names must still resume. Its next checkpoint then has 1.15's names.
"""

import collections
import functools
import re
from collections.abc import Iterable
from typing import Any

from estimator_harness.tf1.patches.literal_paths import readable_prefix

_CELL = re.compile(r"(?<=/)\w*cells?(_\d+)?/")
_NUMBER_OF_A_CELL = re.compile(r"(?<=kernel)_\d+|(?<=bias)_\d+")


def restore_by_either_name(tf: Any) -> None:
    """Patches `Saver.restore` to fall back on TensorFlow 2's name for a variable that the checkpoint lacks."""
    v1 = tf.compat.v1
    restore = v1.train.Saver.restore

    @functools.wraps(restore)
    def by_either_name(saver: Any, sess: Any, save_path: Any) -> None:
        if sess and save_path and saver.saver_def and v1.gfile.Exists(f"{save_path}.index"):
            path = sess.graph.as_graph_element(saver.saver_def.filename_tensor_name)
            keys = [
                op.inputs[1] for op in path.consumers() if op.type == "RestoreV2" and op.inputs[1].op.type == "Const"
            ]
            # `get_static_value` would forbid feeding them.
            wanted = {key: [name.decode() for name in key.op.get_attr("value").string_val] for key in keys}
            stored = tf.train.load_checkpoint(save_path).get_variable_to_shape_map()
            if found := stored_names({name for names in wanted.values() for name in names}, set(stored)):
                v1.logging.info("Restoring parameters from %s, which has TensorFlow 2's names for some", save_path)
                feeds = {key: [found.get(name, name) for name in names] for key, names in wanted.items()}
                sess.run(saver.saver_def.restore_op_name, {path: readable_prefix(save_path), **feeds})
                return
        restore(saver, sess, save_path)

    v1.train.Saver.restore = by_either_name


def stored_names(wanted: set[str], stored: set[str]) -> dict[str, str]:
    """Maps each wanted name that the checkpoint lacks to its stored name. The result is empty unless all have one."""
    missing, spare = _by_normalized_name(wanted - stored), _by_normalized_name(stored - wanted)
    if any(len(names) != len(spare[key]) for key, names in missing.items()):
        return {}
    pairs = {old: new for key, names in missing.items() for old, new in zip(names, spare[key], strict=True)}
    return pairs if all(_is_todays_name(*pair) for pair in pairs.items()) else {}


def _is_todays_name(old: str, new: str) -> bool:
    """Returns whether `new` is TensorFlow 2's name for `old`: with a cell's scope, or with an underscore fewer."""
    has_gained_a_cell = len(_CELL.findall(new)) > len(_CELL.findall(old))
    return has_gained_a_cell or re.sub(r"(?<=[a-z])_(?=[a-z]\d)", "", old) == new


def _by_normalized_name(names: Iterable[str]) -> dict[str, list[str]]:
    """Groups names that differ only in cell scopes, cell numbers and underscores, in the order of their numbers."""
    groups = collections.defaultdict(list)
    for name in sorted(names, key=lambda name: [int(number) for number in re.findall(r"\d+", name)]):
        groups[re.sub(r"_(?=[a-z])", "", _NUMBER_OF_A_CELL.sub("", _CELL.sub("", name)))].append(name)
    return groups
