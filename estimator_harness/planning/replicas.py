"""How many replicas share each step, and whether the batch can be shared among them."""

from estimator_harness.api.sources import Data
from estimator_harness.base.errors import UsageError
from estimator_harness.options.settings import Settings


def count_replicas(settings: Settings, ranks: int) -> int:
    gpus = settings.num_gpus or 0
    if ranks > 1:
        if settings.logical_cpus > 1:
            raise UsageError(f"--logical_cpus mirrors within one process, and there are {ranks}. Leave it out.")
        if gpus > 1 and gpus != ranks:
            raise UsageError(f"--num_gpus={gpus}, but there are {ranks} ranks, which take one GPU each. Leave it out.")
        return ranks
    return int(max(_count_gpus(-1) if gpus == -1 else gpus, settings.logical_cpus))


def check_batch_splits(data: Data, settings: Settings, *, are_ranks: bool) -> None:
    """Ranks may take parts of unequal size. `tf.distribute` deals one stream of equal batches."""
    batch, flag, replicas = data.batch_size, data.batch_size_flag, settings.replica_count
    if batch < replicas or (batch % replicas and not are_ranks):
        if not (are_ranks or settings.dry_run):
            _count_gpus(settings.num_gpus)  # GPUs that do not exist are the first mistake to mend.
        among = f"{replicas} ranks" if are_ranks else f"{replicas} devices evenly"
        raise UsageError(f"--{flag}={batch} does not split among {among}. Use --{flag}={batch + -batch % replicas}.")


def _count_gpus(requested: int | None) -> int:
    from estimator_harness.hardware.devices import count_gpus

    return count_gpus(requested)
