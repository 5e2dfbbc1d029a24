"""The table that says who supplies each old name. It is the YAML files in `names/`, read as one.

An entry maps an old module to its suppliers, and each supplier to the names that it supplies:

    tensorflow.contrib.rnn:
      tf.nn.rnn_cell: GRUCell LayerRNNCell=RNNCell
      ours.contrib.rnn: LSTMBlockCell

`old=new` renames, and `"*"` makes a supplier the source of all names and submodules that are not listed. Where several
suppliers list a name, the first that has it wins. A supplier's path may start with `tf` (`tensorflow.compat.v1`),
`keras2` (the package behind `tf.keras`) or `ours` (this package). The supplier `nobody` marks a name as unsupported.
The entry `like: other.module` gives a module and its submodules the entries of another.

`contrib_layout.json` lists the modules and names that `tf.contrib` had in TensorFlow 1.15.5. A name's value is the
public name of the same object, so an entry for a public name also serves every deep path to it.
"""

import functools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from estimator_harness.compat import is_classic

CONTRIB = "tensorflow.contrib"
NOBODY = "nobody"

_NAMES = Path(__file__).with_name("names")
_ONLY_FOR_USERS = _NAMES / "only_for_users"

_Entry = tuple[str, Mapping[str, str]]


@dataclass
class OldModule:
    """The table's entry for one module of TensorFlow 1.15 or of another library of that time."""

    homes: dict[str, list[str]] = field(default_factory=dict)
    """For each listed name, the dotted paths at which to look for it."""
    bases: list[str] = field(default_factory=list)
    """The modules that supply all other names."""
    submodules: set[str] = field(default_factory=set)


@functools.cache
def table(*, for_users: bool) -> Mapping[str, OldModule]:
    """Returns the old modules by name. Installed TF1 libraries get only the part that is about TensorFlow's API."""
    modules: dict[str, OldModule] = {}
    files = [*sorted(_NAMES.glob("*.yaml")), *(sorted(_ONLY_FOR_USERS.glob("*.yaml")) if for_users else ())]
    entries = [entry for file in files for entry in _read(file).items()]
    for name, suppliers in _with_likes_spelled_out(entries):
        module = _added(modules, name)
        for supplier, names in suppliers.items():
            _supply(module, _in_full(supplier), names.split())
    for name in contrib_layout():
        _added(modules, name)
    return modules


@functools.cache
def contrib_layout() -> Mapping[str, Mapping[str, str | None]]:
    """Returns each module of 1.15.5's `tf.contrib`, with its names and the other name of each, if it has one."""
    layout = json.loads((_NAMES / "contrib_layout.json").read_text())
    return {
        f"{CONTRIB}.{module}".rstrip("."): {
            name: f"{CONTRIB}.{other}" if other else None
            for name, _, other in (word.partition("=") for word in words.split())
        }
        for module, words in layout.items()
    }


@functools.cache
def _read(file: Path) -> Mapping[str, Mapping[str, str]]:
    entries: Mapping[str, Mapping[str, str]] = yaml.load(file.read_bytes(), yaml.CSafeLoader)
    return entries


def _with_likes_spelled_out(entries: Sequence[_Entry]) -> Iterator[_Entry]:
    for name, suppliers in entries:
        if model := suppliers.get("like"):
            within = ((other, theirs) for other, theirs in entries if f"{other}.".startswith(f"{model}."))
            yield from ((name + other.removeprefix(model), theirs) for other, theirs in within)
        else:
            yield name, suppliers


def _added(modules: dict[str, OldModule], name: str) -> OldModule:
    parent, _, child = name.rpartition(".")
    if parent:
        _added(modules, parent).submodules.add(child)
    return modules.setdefault(name, OldModule())


def _supply(module: OldModule, supplier: str, words: Iterable[str]) -> None:
    for word in words:
        old, _, new = word.partition("=")
        if word == "*":
            module.bases.append(supplier)
        else:
            module.homes.setdefault(old, []).append(supplier if supplier == NOBODY else f"{supplier}.{new or old}")


def _in_full(supplier: str) -> str:
    first, dot, rest = supplier.partition(".")
    keras_2 = "keras" if is_classic() else "tf_keras"
    packages = {"tf": "tensorflow.compat.v1", "keras2": keras_2, "ours": "estimator_harness.tf1"}
    return packages.get(first, first) + dot + rest
