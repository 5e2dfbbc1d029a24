"""Keys the draws of an input pipeline: the random ops in its functions, and the datasets that shuffle."""

import itertools
from typing import Any

import tensorflow as tf

from estimator_harness.engine.core.draws import element_keys
from estimator_harness.engine.core.draws.keys import Keys, hashed, pair

_KEYED_TRANSFORMATIONS = (
    "map",
    "filter",
    "flat_map",
    "interleave",
    "map_and_batch",
    "parallel_interleave",
    "scan",
    "take_while",
)
_MERGED_INPUTS = {
    "ConcatenateDataset": ("input_dataset", "another_dataset"),
    "DirectedInterleaveDataset": ("data_input_datasets",),
    "ZipDataset": ("input_datasets",),
}

Arguments = dict[str, Any]


def gives_keys(transformation_name: str) -> bool:
    """Returns whether the function of a transformation, such as "Dataset.map()", can get a key with each element."""
    return transformation_name.removesuffix("()").rpartition(".")[2] in _KEYED_TRANSFORMATIONS


class DatasetKeying:
    """Changes the dataset ops of one graph as they are made."""

    def __init__(self, keys: Keys) -> None:
        self.missing_seeds: set[Any] = set()
        """References to the seed tensors that TensorFlow made up because the user gave none."""
        self._keys = keys
        self._places = itertools.count()
        self._copies = itertools.count()
        self._element_seeds: set[Any] = set()
        self._iterated: set[tf.Operation] = set()

    def replacement(self, op_type: str, arguments: Arguments) -> tf.Tensor | None:
        """Returns the dataset that replaces an op, or else `None`, after changing `arguments` where that is enough."""
        if tf.is_tensor(arguments.get("seed")) and arguments["seed"].ref() in self.missing_seeds:
            arguments["seed"], arguments["seed2"] = self._seeds(arguments)
        if op_type == "MakeIterator":
            arguments["dataset"] = self._unshared(arguments["dataset"], self._iterated)
        elif op_type in _MERGED_INPUTS:
            seen: set[tf.Operation] = set()
            for name in _MERGED_INPUTS[op_type]:
                arguments[name] = tf.nest.map_structure(lambda each: self._unshared(each, seen), arguments[name])
        elif any(tensor is self._keys.stand_in for tensor in arguments.get("other_arguments", ())):
            return self._with_element_keys(op_type, arguments)
        return None

    def _seeds(self, arguments: Arguments) -> list[tf.Tensor]:
        keys = self._keys
        # A fixed shuffle often precedes a split by `take` and `skip`, which all calls must make alike.
        is_fixed = not arguments.get("reshuffle_each_iteration", True)
        key = pair(
            hashed("dataset", keys.seed, None if is_fixed else keys.input_seed, keys.input_rank, next(self._places))
        )
        return list(tf.unstack(keys.here() + key if keys.dataset_functions else key))

    def _unshared(self, dataset: tf.Tensor, seen: set[tf.Operation]) -> tf.Tensor:
        """Returns `dataset`, or a copy if it shares a generator with another reader, whose threads would race for it.

        The copy shuffles alike, and its functions draw afresh.
        """

        def change(tensor: tf.Tensor) -> tf.Tensor:
            if tensor.ref() in self._element_seeds:
                tensor += hashed("copy", next(self._copies))[0]
                self._element_seeds.add(tensor.ref())
            return tensor

        if seen & (own := element_keys.reseeding_ops(dataset)):
            return element_keys.with_own_generators(dataset, change)
        seen |= own
        return dataset

    def _with_element_keys(self, op_type: str, arguments: Arguments) -> tf.Tensor:
        """Returns the op's dataset, with a key added to each input element and passed to the op's function."""
        keys = self._keys
        name = "predicate" if "predicate" in arguments else "f"
        function, captured = arguments[name], list(arguments["other_arguments"])
        index = next(index for index, tensor in enumerate(captured) if tensor is keys.stand_in)
        specs = function.graph.inputs[len(arguments.get("initial_state", ())) : -len(captured)]
        structure = {
            "output_types": [*(spec.dtype for spec in specs), tf.int64],
            "output_shapes": [*(spec.shape for spec in specs), tf.TensorShape([2])],
        }

        # All functions get the same series of keys, so that ops with one seed stay aligned across zipped datasets.
        key = pair(hashed("elements", keys.input_seed, keys.input_rank))
        seed, seed2 = tf.unstack(keys.here() + key if keys.dataset_functions else key)
        self._element_seeds.add(seed.ref())
        with_keys = [arguments["input_dataset"], element_keys.key_dataset(seed, seed2)]
        changed = {
            **arguments,
            "input_dataset": tf.raw_ops.ZipDataset(input_datasets=with_keys, **structure),
            "other_arguments": captured[:index] + captured[index + 1 :],
            name: element_keys.with_capture_first(function, index, len(captured)),
        }
        if name == "f":
            return getattr(tf.raw_ops, op_type)(**changed)
        kept = getattr(tf.raw_ops, op_type)(**{**changed, **structure})
        element = tuple(map(tf.TensorSpec, structure["output_shapes"], structure["output_types"]))
        drop_key = tf.autograph.experimental.do_not_convert(lambda *parts: parts[:-1])
        return tf.data.experimental.to_variant(tf.data.experimental.from_variant(kept, element).map(drop_key))
