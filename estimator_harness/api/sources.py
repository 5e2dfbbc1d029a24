"""The two forms of input that a workload can give."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Shard:
    """One replica's part of each global batch."""

    index: int = 0
    count: int = 1

    def part_of(self, batch_size: int) -> range:
        """
        >>> [Shard(index, count=3).part_of(8) for index in range(3)]
        [range(0, 3), range(3, 6), range(6, 8)]
        """
        size, spare = divmod(batch_size, self.count)
        return range(*(size * index + min(index, spare) for index in (self.index, self.index + 1)))


@dataclass(frozen=True)
class IndexedSource:
    """Examples that can be loaded in any order, so that a resume starts at once and repeats nothing."""

    count: int
    load: Callable[[Any, Any], Any]
    """TensorFlow graph code from (index, key) to one `(features, label)`. The key seeds stateless random ops.

    In training, `key[1]` is the example's position in the run: step * global batch + its place in that batch.
    """
    describe: Callable[[int], str] = "example {}".format
    """Names an example in an error message."""
    read: Callable[[Any], Any] | None = None
    """Graph code from a vector of indices to tensors with a row for each. `load` then gets a row in place of the index.

    A call into Python costs more than decoding a small image, and here several examples share one.
    """


InputFn = Callable[..., Any]
"""An Estimator `input_fn` that returns a `tf.data.Dataset` of batches. It may take `mode`, `params` and `config`.

One that takes `shard` yields only that shard's examples, in batches for one replica.
"""

Source = IndexedSource | InputFn


@dataclass(frozen=True, kw_only=True)
class Data:
    train: Source | None = None
    validation: Source | None = None
    batch_size: int
    """The global batch."""
    batch_size_flag: str = "batch_size"
    """The flag that error messages blame for the batch size."""
    facts: Mapping[str, Any] = field(default_factory=dict)
    """What was learned from the data. It joins `params`; a fact with a flag's name becomes that flag's value."""
    params: Mapping[str, Any] = field(default_factory=dict)
    """The dictionary that existing code gave its Estimator. It joins `params` last, and is recorded and tracked."""
    fixed_params: Collection[str] = ()
    """Those of `params` that a resume must not change. A dot leads into a nested dictionary."""
    fingerprints: Mapping[str, str] | None = None
    """Digests of the content, such as for "train" and "validation", that a resume compares. They must not depend on
    where the data lies. Unset: the sources' sizes, and the files in `--data_dir`."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """JSON values for the history, such as the cases of the validation fold."""
