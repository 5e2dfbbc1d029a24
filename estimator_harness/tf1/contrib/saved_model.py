"""Finds the graphs and signatures of a SavedModel."""

from typing import Any

from tensorflow.python.tools import saved_model_utils


def get_meta_graph_def(saved_model_dir: Any, tags: str) -> Any:
    """Returns the SavedModel's graph that has the `tags`, which are separated by commas."""
    wanted = {tag.strip() for tag in tags.split(",")}
    for graph in saved_model_utils.read_saved_model(saved_model_dir).meta_graphs:
        if set(graph.meta_info_def.tags) == wanted:
            return graph
    raise ValueError(f"No graph in {saved_model_dir} has the tags {tags}.")


def get_signature_def_by_key(meta_graph_def: Any, signature_def_key: str) -> Any:
    if signature_def_key not in meta_graph_def.signature_def:
        raise ValueError(f"There is no signature {signature_def_key!r}, only {sorted(meta_graph_def.signature_def)}.")
    return meta_graph_def.signature_def[signature_def_key]
