"""How many replicas share each step, and whether the batch can be shared among them."""

from estimator_harness.errors import UsageError
from estimator_harness.inputs.sources import Data
from estimator_harness.options.settings import Settings


def count_replicas(settings: Settings, ranks: int) -> int:
    gpus = settings.num_gpus or 0
    if ranks > 1:
        if settings.logical_cpus > 1:
            raise UsageError(f"--logical_cpus mirrors within one process, and there are {ranks}. Leave it out.")
        if gpus > 1 and gpus != ranks:
            raise UsageError(f"--num_gpus={gpus}, but there are {ranks} ranks, which take one GPU each. Leave it out.")
        return ranks
    if gpus == -1:
        from estimator_harness.runtime.devices import count_gpus

        gpus = count_gpus(-1)
    return int(max(gpus, settings.logical_cpus))


def check_batch_splits(data: Data, replicas: int, *, are_ranks: bool) -> None:
    """Ranks may take parts of unequal size. `tf.distribute` deals one stream of equal batches."""
    batch, flag = data.batch_size, data.batch_size_flag
    if batch < replicas or (batch % replicas and not are_ranks):
        among = f"{replicas} ranks" if are_ranks else f"{replicas} devices evenly"
        raise UsageError(f"--{flag}={batch} does not split among {among}. Use --{flag}={batch + -batch % replicas}.")
