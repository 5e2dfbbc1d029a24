"""`Data`, which describes a workload's input, and the two forms that a source of examples can have."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Shard:
    """Identifies one replica's part of each global batch."""

    index: int = 0
    """The number of this replica, counted from 0."""
    count: int = 1
    """The number of replicas that share each batch."""

    def part_of(self, batch_size: int) -> range:
        """Returns the positions in a global batch that this replica computes. The first parts may be one larger.

        >>> [Shard(index, count=3).part_of(8) for index in range(3)]
        [range(0, 3), range(3, 6), range(6, 8)]
        """
        size, spare = divmod(batch_size, self.count)
        return range(*(size * index + min(index, spare) for index in (self.index, self.index + 1)))


@dataclass(frozen=True)
class IndexedSource:
    """A set of examples that can be loaded in any order.

    The harness shuffles, shards and batches the examples. A resume therefore starts at once, and repeats no example.
    """

    count: int
    """The number of examples."""
    load: Callable[[Any, Any], Any]
    """A function `(index, key)` of TensorFlow graph code that returns one example as `(features, label)`.

    The key is a seed for stateless random ops. In training, `key[1]` is the example's position in the run, which is
    the step times the global batch size, plus the example's place in that batch.
    """
    describe: Callable[[int], str] = "example {}".format
    """A function from an example's index to the text that names the example in an error message."""
    read: Callable[[Any], Any] | None = None
    """An optional function of graph code from a vector of indices to tensors that have one row for each index.

    `load` then receives an example's row in place of its index. Use this if reading calls into Python: such a call
    costs more than decoding a small image, and here several examples share one call.
    """


InputFn = Callable[..., Any]
"""An Estimator `input_fn` that returns a `tf.data.Dataset` of batches, or the tensors of an iterator's `get_next()`.

It may have the arguments `mode`, `params`, `config` and `shard`. With `shard`, it must yield only that shard's
examples, in batches for one replica.
"""

Source = IndexedSource | InputFn
"""Either form of input: an `IndexedSource` or an Estimator `input_fn`."""


@dataclass(frozen=True, kw_only=True)
class Data:
    """The input of a workload, and what was learned from reading it. `Workload.data` returns one."""

    train: Source | None = None
    """The training examples, as an `IndexedSource` or as an Estimator `input_fn`.

    An `input_fn` returns a `tf.data.Dataset` of batches, or the tensors of an iterator's `get_next()`. It may have the
    arguments `mode`, `params`, `config` and `shard`. With `shard`, it must yield only that `Shard`'s examples, in
    batches for one replica.
    """
    validation: Source | None = None
    """The examples to evaluate on, in either form that `train` accepts, or None if there are none."""
    batch_size: int
    """The global batch size, summed over all replicas."""
    batch_size_flag: str = "batch_size"
    """The name of the flag that sets the batch size, for use in error messages and when a resume is checked."""
    facts: Mapping[str, Any] = field(default_factory=dict)
    """Values that were found in the data, by name, such as the number of classes.

    They are added to the `model_fn`'s `params`. A value that has the name of a flag also becomes that flag's value.
    """
    params: Mapping[str, Any] = field(default_factory=dict)
    """The `params` dictionary that existing code gave to its Estimator.

    Its entries are added to the `model_fn`'s `params` last, so they win over others of the same name. They are
    recorded in the history, and a resume reports each change.
    """
    fixed_params: Collection[str] = ()
    """The names of the entries of `params` that a resume must not change.

    A dot leads into a nested dictionary, as in `"model.depth"`. A name also covers all entries below it.
    """
    fingerprints: Mapping[str, str] | None = None
    """Digests of the data's content by part, such as `"train"` and `"validation"`, which a resume compares.

    They must not depend on where the data is stored. If this is None, the harness compares the sizes of indexed
    sources and the files in `--data_dir`.
    """
    details: Mapping[str, Any] = field(default_factory=dict)
    """JSON values to record in the history, such as the cases of the validation fold.

    A later launch that starts from this launch's checkpoint finds them in `settings.trained_on`.
    """
