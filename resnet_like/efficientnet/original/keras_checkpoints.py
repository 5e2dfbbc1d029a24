"""Imports the Keras checkpoints and SavedModels of NVIDIA's EfficientNet trainer."""

import re
from typing import Any

from estimator_harness import AnyPath, KerasCheckpoint, Settings, UsageError, as_path, tell
from resnet_like.efficientnet.architecture import Architecture, architecture_of
from resnet_like.efficientnet.config import config_in_force
from resnet_like.efficientnet.flags import runs_training_steps
from resnet_like.efficientnet.original.flags import SAVED_MODEL
from resnet_like.efficientnet.variables import AVERAGE, EPOCH_SUMS

OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"

_LAYER_VARIABLE = re.compile(r"(model/)?layer_with_weights-(?P<layer>\d+)/(?P<kind>\w+)")
_COUNTERS = {
    "optimizer/loss_scale/current_loss_scale": "current_loss_scale",
    "optimizer/loss_scale/good_steps": "good_steps",
    "optimizer/iter": "global_step",
}
_BY_EPOCH = re.compile(r"model\.ckpt-0\d+\.(index|data-\d+-of-\d+)")
_BY_STEP = re.compile(r"model\.ckpt-(0|[1-9]\d*)\.index")
_FILE_SUFFIX = re.compile(r"\.(index|data-\d+-of-\d+)$")


def named_weights(settings: Settings) -> str | None:
    """Returns the path of the weights that `--predict_ckpt` or `--weights_format=saved_model` selects, if any."""
    if settings.predict_only and settings.predict_ckpt:
        return str(settings.predict_ckpt)
    return str(as_path(settings.model_dir or "") / SAVED_MODEL) if settings.weights_format == "saved_model" else None


def keras_files(folder: AnyPath) -> list[AnyPath]:
    """Returns the files of the folder's Keras checkpoints, which are numbered by epoch."""
    return [path for path in folder.glob("model.ckpt-*") if _BY_EPOCH.fullmatch(path.name)]


def import_for_launch(settings: Settings, checkpoint_dir: AnyPath) -> dict[str, Any] | None:
    """Imports the weights that the flags select, or else the newest Keras checkpoint in `checkpoint_dir`."""
    named = None if runs_training_steps(settings) else named_weights(settings)
    return import_weights(settings, as_path(named) if named else checkpoint_dir, resumes=runs_training_steps(settings))


def import_weights(settings: Settings, path: AnyPath, *, resumes: bool = False) -> dict[str, Any] | None:
    """Returns the values of a checkpoint or SavedModel by this workload's variable names, or `None` if there is none.

    With `resumes`, a Keras checkpoint's optimizer state is required and included. The harness reports missing and
    left-over variables when it restores the result.
    """
    is_saved_model = (path / "saved_model.pb").is_file() and not resumes
    if not (prefix := path / "variables" / "variables" if is_saved_model else _prefix_of(path)):
        return None
    architecture = architecture_of(config_in_force(settings))
    import numpy as np

    tell(f"Importing {path if is_saved_model else prefix}.")
    checkpoint = KerasCheckpoint(prefix)
    if "global_step" in checkpoint.keys:  # This workload wrote it. An export holds the raw or the averaged weights.
        names = {key: key.removesuffix(AVERAGE) if is_saved_model else key for key in checkpoint.keys}
    elif is_saved_model:
        names = _by_full_name(checkpoint, architecture, path)
    else:
        names = _by_position(checkpoint, architecture, prefix, with_slots=resumes)
    names |= {key: name for counter, name in _COUNTERS.items() if (key := checkpoint.key_of(counter))}
    values = {name: checkpoint.read(key) for key, name in names.items() if key in checkpoint.keys}
    if resumes and "global_step" not in values:
        raise UsageError(
            f"{prefix} holds weights but no optimizer, so training cannot go on from it. "
            "Give it as --pretrained_model_checkpoint_path, with another --model_dir."
        )
    return {"global_step": np.int64(0), EPOCH_SUMS: np.zeros(4, np.float32), **values}


def _prefix_of(path: AnyPath) -> AnyPath | None:
    """Returns the prefix of the checkpoint at `path`, or of the one with the highest epoch if `path` is a folder."""
    if not path.is_dir():
        prefix = _FILE_SUFFIX.sub("", str(path))
        return as_path(prefix) if as_path(f"{prefix}.index").is_file() else None
    names = [each.name for each in path.glob("*.index") if not (each.name[0] == "." or _BY_STEP.fullmatch(each.name))]
    newest = max(names, key=lambda name: [int(number) for number in re.findall(r"\d+", name)[-1:]], default=None)
    return path / newest.removesuffix(".index") if newest else None


def _by_position(
    checkpoint: KerasCheckpoint, network: Architecture, prefix: AnyPath, *, with_slots: bool
) -> dict[str, str]:
    """Returns the variable name for each key of a checkpoint, in which Keras numbers the layers."""
    layers = [name for name, _ in network.layers()]
    found = [
        (key, int(match["layer"]), match["kind"], f"/{slot}" if slot else "")
        for key, (path, slot) in checkpoint.variables().items()
        if (match := _LAYER_VARIABLE.fullmatch(path))
    ]
    _check_count(max((layer + 1 for _, layer, _, _ in found), default=0), len(layers), "layers with weights", prefix)
    return {
        key: f"{layers[layer]}/{kind}{slot}" for key, layer, kind, slot in found if with_slots or slot in ("", AVERAGE)
    }


def _by_full_name(checkpoint: KerasCheckpoint, network: Architecture, path: AnyPath) -> dict[str, str]:
    """Returns the variable name for each key of a SavedModel, whose object graph records the names."""
    from google.protobuf import descriptor_pool, message_factory

    message = descriptor_pool.Default().FindMessageTypeByName("tensorflow.TrackableObjectGraph")
    content = checkpoint.read(OBJECT_GRAPH) if OBJECT_GRAPH in checkpoint.keys else b""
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
