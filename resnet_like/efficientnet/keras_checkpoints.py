"""Reads the original's object-based checkpoints, and SavedModels, as arrays by our names."""

import re
from collections.abc import Mapping
from typing import Any

from estimator_harness import AnyPath, Settings, UsageError, as_path, tell
from resnet_like.efficientnet.architecture import Architecture, architecture_of
from resnet_like.efficientnet.config import config_in_force
from resnet_like.efficientnet.flags import SAVED_MODEL, trains
from resnet_like.efficientnet.variables import AVERAGE, EPOCH_SUMS

OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"

_VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"
_KEY = re.compile(
    rf"(model/)?layer_with_weights-(?P<layer>\d+)/(?P<kind>\w+)(/.OPTIMIZER_SLOT/.*(?P<slot>/\w+))?{_VALUE}"
)
_BY_EPOCH = re.compile(r"model\.ckpt-0\d+\.(index|data-\d+-of-\d+)")
_BY_STEP = re.compile(r"model\.ckpt-(0|[1-9]\d*)\.index")
_FILE_SUFFIX = re.compile(r"\.(index|data-\d+-of-\d+)$")


def named_weights(settings: Settings) -> str | None:
    if settings.predict_only and settings.predict_ckpt:
        return str(settings.predict_ckpt)
    return str(as_path(settings.model_dir or "") / SAVED_MODEL) if settings.weights_format == "saved_model" else None


def keras_files(folder: AnyPath) -> list[AnyPath]:
    return [path for path in folder.glob("model.ckpt-*") if _BY_EPOCH.fullmatch(path.name)]


def import_for_launch(settings: Settings, checkpoint_dir: AnyPath) -> dict[str, Any] | None:
    named = None if trains(settings) else named_weights(settings)
    return import_weights(settings, as_path(named) if named else checkpoint_dir, resumes=trains(settings))


def import_weights(settings: Settings, path: AnyPath, *, resumes: bool = False) -> dict[str, Any] | None:
    """A variable that it lacks, or has too many, is found out when the result meets the network."""
    is_saved_model = (path / "saved_model.pb").is_file() and not resumes
    if not (prefix := path / "variables" / "variables" if is_saved_model else _prefix_of(path)):
        return None
    architecture = architecture_of(config_in_force(settings))
    import numpy as np
    import tensorflow as tf

    tell(f"Importing {path if is_saved_model else prefix}.")
    try:
        reader = tf.compat.v1.train.NewCheckpointReader(str(prefix))
        keys = reader.get_variable_to_shape_map()
        if "global_step" in keys:  # One of ours, under another name. An export holds either set of weights.
            names = {key: key.removesuffix(AVERAGE) if is_saved_model else key for key in keys}
        elif is_saved_model:
            names = _by_full_name(reader, architecture, path)
        else:
            names = _by_position(keys, architecture, prefix, with_slots=resumes)
        counters = {f"optimizer/loss_scale/{name}{_VALUE}": name for name in ("current_loss_scale", "good_steps")}
        counters[f"optimizer/iter{_VALUE}"] = "global_step"
        values = {name: reader.get_tensor(key) for key, name in {**names, **counters}.items() if key in keys}
    except (tf.errors.OpError, IndexError, RuntimeError) as error:
        reason = str(error).strip().splitlines()[0]
        raise UsageError(f"The checkpoint {prefix} is damaged: {reason}. Put back a good copy.") from None
    if resumes and "global_step" not in values:
        raise UsageError(
            f"{prefix} holds weights but no optimizer, so training cannot go on from it. "
            "Give it as --pretrained_model_checkpoint_path, with another --model_dir."
        )
    return {"global_step": np.int64(0), EPOCH_SUMS: np.zeros(4, np.float32), **values}


def _prefix_of(path: AnyPath) -> AnyPath | None:
    """In a folder, that of the highest epoch."""
    if not path.is_dir():
        prefix = _FILE_SUFFIX.sub("", str(path))
        return as_path(prefix) if as_path(f"{prefix}.index").is_file() else None
    names = [each.name for each in path.glob("*.index") if not (each.name[0] == "." or _BY_STEP.fullmatch(each.name))]
    newest = max(names, key=lambda name: [int(number) for number in re.findall(r"\d+", name)[-1:]], default=None)
    return path / newest.removesuffix(".index") if newest else None


def _by_position(
    keys: Mapping[str, Any], network: Architecture, prefix: AnyPath, *, with_slots: bool
) -> dict[str, str]:
    layers, found = [name for name, _ in network.layers()], list(filter(None, map(_KEY.fullmatch, keys)))
    _check_count(max((int(key["layer"]) + 1 for key in found), default=0), len(layers), "layers with weights", prefix)
    return {
        key[0]: f"{layers[int(key['layer'])]}/{key['kind']}{key['slot'] or ''}"
        for key in found
        if with_slots or key["slot"] in (None, AVERAGE)
    }


def _by_full_name(reader: Any, network: Architecture, path: AnyPath) -> dict[str, str]:
    from google.protobuf import descriptor_pool, message_factory

    message = descriptor_pool.Default().FindMessageTypeByName("tensorflow.TrackableObjectGraph")
    content = reader.get_tensor(OBJECT_GRAPH) if reader.has_tensor(OBJECT_GRAPH) else b""
    graph = message_factory.GetMessageClass(message).FromString(content)
    names = {saved.checkpoint_key: saved.full_name for node in graph.nodes for saved in node.attributes}
    kinds = tuple({f"/{kind}" for _, kinds in network.layers() for kind in kinds})
    found = {key: name for key, name in names.items() if name.endswith(kinds) and ".OPTIMIZER_SLOT" not in key}
    _check_count(len(found), len(network.variable_names()), "variables", path)
    return found


def _check_count(found: int, expected: int, what: str, path: AnyPath) -> None:
    if found != expected:
        raise UsageError(
            f"{path} has {found} {what}, and this network {expected}. Give that run's --cfg and --mparams."
        )
