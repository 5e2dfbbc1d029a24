"""Compares the weights and the exports that two runs of a script have left in their folders."""

from collections import defaultdict
from pathlib import Path

from estimator_harness.commands.verification.diagnosis import differing_tensors
from estimator_harness.run_folder import checkpoints
from estimator_harness.tf1.patches import estimator_running as private

_GRAPH_FILE = "saved_model.pb"


def weights_difference(unbroken: Path, killed: Path) -> str | None:
    """Describes how the newest checkpoints of two model_dirs differ, or returns None if they are bit-identical."""
    ours, theirs = checkpoints.newest(unbroken), checkpoints.newest(killed)
    if not ours or not theirs:
        return f"the {'killed' if ours else 'unbroken'} run has no checkpoint"
    if ours.step != theirs.step:
        return f"the unbroken run ends at step {ours.step}, and the killed run at step {theirs.step}"
    found = differing_tensors(ours.prefix, theirs.prefix)
    return f"step {ours.step} differs in {len(found)} of its tensors; first {found[0]}" if found else None


def exports_in(folder: Path) -> dict[Path, list[Path]]:
    """Returns the finished SavedModels, oldest first, by the folder that holds them, which is relative to `folder`."""
    found = defaultdict(list)
    for graph in sorted(folder.rglob(_GRAPH_FILE)):
        if not graph.parent.name.startswith(("temp-", ".")):
            found[graph.parent.parent.relative_to(folder)].append(graph.parent)
    return dict(found)


def exports_difference(unbroken: Path, killed: Path) -> str | None:
    """Describes the first export that differs. An export's name is its time, so exports are paired by their order."""
    ours, theirs = exports_in(unbroken), exports_in(killed)
    for base in sorted({*ours, *theirs}):
        first, second = ours.get(base, []), theirs.get(base, [])
        if len(first) != len(second):
            return f"{base} holds {len(first)} exports after the unbroken run, and {len(second)} after the killed run"
        for number, pair in enumerate(zip(first, second, strict=True), start=1):
            if found := _export_difference(*pair):
                return f"export {number} in {base} differs in {found}"
    return None


def _export_difference(first: Path, second: Path) -> str | None:
    prefixes = [export / "variables" / "variables" for export in (first, second)]
    has_variables = [prefix.with_suffix(".index").exists() for prefix in prefixes]
    if any(has_variables) and (found := differing_tensors(*prefixes) if all(has_variables) else ["its variables"]):
        return found[0]
    if _assets(first) != _assets(second):
        return "its assets"
    return "its graph" if _nodes(first) != _nodes(second) else None


def _assets(export: Path) -> dict[Path, bytes]:
    return {path.relative_to(export): path.read_bytes() for path in export.glob("assets*/**/*") if path.is_file()}


def _nodes(export: Path) -> list[tuple[str, str, list[str], bytes]]:
    """Returns the graph's ops and constants. Its bytes also hold names that count the process's earlier graphs."""
    model = private.SavedModel.FromString((export / _GRAPH_FILE).read_bytes())
    return [
        (node.name, node.op, list(node.input), node.attr["value"].SerializeToString() if node.op == "Const" else b"")
        for meta_graph in model.meta_graphs
        for node in meta_graph.graph_def.node
    ]
