"""Prints `docs/reference/tf1-names.md` from the table of old names. A test keeps the two equal."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator

from estimator_harness.tf1.enabling import enable_estimator
from estimator_harness.tf1.legacy_modules import legacy_modules
from estimator_harness.tf1.table import CONTRIB, NOBODY, OldModule, contrib_layout, table

_INTRODUCTION = """# Names under `run --tf1`

Made from the table of old names by `python -m estimator_harness.tf1.reference_page > docs/reference/tf1-names.md`.
It holds for both [stacks](stacks.md). `estimator-harness doctor PATH` checks
[your own code](../how-to/scripts.md) against the same table.

## tf.contrib

Each name also answers at its deep paths, such as `tensorflow.contrib.layers.python.layers.layers.batch_norm`. A name
that is not supported can be imported, and fails by name when it is called."""
_PUT_BACK = "These are put back, or behave as they used to. `*` stands for all the names of a module that has moved."
_WIDTH = 120
_UNSUPPORTED = "Not supported"
_SUPPLIERS = ("From TensorFlow", "From tf_slim", "From the harness", _UNSUPPORTED)
_SECTIONS = {
    "tensorflow": "TensorFlow's other modules",
    "tensorflow_estimator": "TensorFlow's other modules",
    "keras": "Keras",
    "numpy": "NumPy",
}
_OTHER_SECTION = "Python and other libraries"


def reference_page() -> str:
    return "\n\n".join([_INTRODUCTION, *_contrib(), *_put_back()])


def _contrib() -> Iterator[str]:
    without_support = []
    for module in sorted(filter(_is_public, table(for_users=True))):
        names = defaultdict(list)
        for name in _public_names(module):
            names[_supplier_of(module, name)].append(name)
        if names.keys() - {_UNSUPPORTED}:
            yield f"### tf.contrib{module.removeprefix(CONTRIB)}"
            yield "\n".join(_item(f"**{each}:**", names[each]) for each in _SUPPLIERS if each in names)
        elif names:
            without_support.append(module.removeprefix(f"{CONTRIB}."))
    yield "### Modules of which no name is supported"
    yield textwrap.fill(_listed(without_support), _WIDTH)


def _is_public(module: str) -> bool:
    """A module that only holds the parts of its family, such as `lookup.lookup_ops`, counts as a deep path."""
    family, _, rest = module.removeprefix(f"{CONTRIB}.").partition(".")
    is_a_part = family in ("lookup", "predictor", "summary") or "python" in rest.split(".") or rest.endswith("_pb2")
    return module.startswith(f"{CONTRIB}.") and not (rest and is_a_part)


def _public_names(module: str) -> list[str]:
    entry = table(for_users=True)[module]
    names = {*entry.homes, *contrib_layout().get(module, ())} - {"python"}
    return sorted(name for name in names if not name.startswith("_"))


def _supplier_of(module: str, name: str) -> str:
    home = legacy_modules(for_users=True).home_of(module, name)
    if not home:
        return _UNSUPPORTED
    if home.startswith(f"{CONTRIB}."):  # The name is a module.
        return min(
            (_supplier_of(home, each) for each in _public_names(home)), key=_SUPPLIERS.index, default=_UNSUPPORTED
        )
    package = home.partition(".")[0]
    return {"tf_slim": "From tf_slim", "estimator_harness": "From the harness"}.get(package, "From TensorFlow")


def _put_back() -> Iterator[str]:
    sections: dict[str, list[str]] = {title: [] for title in (*_SECTIONS.values(), _OTHER_SECTION)}
    for module, entry in sorted(table(for_users=True).items()):
        if not f"{module}.".startswith(f"{CONTRIB}.") and (names := _names_put_back(module, entry)):
            sections[_SECTIONS.get(module.partition(".")[0], _OTHER_SECTION)].append(_item(f"**`{module}`:**", names))
    yield "## Outside tf.contrib"
    yield _PUT_BACK
    for title, items in sections.items():
        yield f"### {title}"
        yield "\n".join(items)


def _names_put_back(module: str, entry: OldModule) -> list[str]:
    has_moved = any(base.replace("tf_keras", "keras") != module for base in entry.bases)  # The same on both stacks.
    return ["*"] * has_moved + sorted(name for name, homes in entry.homes.items() if NOBODY not in homes)


def _item(label: str, names: Iterable[str]) -> str:
    return textwrap.fill(f"- {label} {_listed(names)}", _WIDTH, subsequent_indent="  ", break_long_words=False)


def _listed(names: Iterable[str]) -> str:
    return " ".join(f"`{name}`" for name in names)


if __name__ == "__main__":
    enable_estimator(tf1=True)
    print(reference_page())
