"""Counts the replicas that share each step, and checks that the batch can be split among them."""

from estimator_harness.api.sources import Data
from estimator_harness.base.console import warn
from estimator_harness.base.errors import UsageError
from estimator_harness.options.flag_set import FlagSet
from estimator_harness.options.settings import Settings
from estimator_harness.run_folder.history import Launch


def count_replicas(settings: Settings, ranks: int) -> int:
    """Returns the number of ranks if there are several, and else the number of devices to mirror the model on."""
    gpus = settings.num_gpus or 0
    if ranks > 1:
        if settings.logical_cpus > 1:
            raise UsageError(f"--logical_cpus mirrors within one process, and there are {ranks}. Leave it out.")
        if gpus > 1 and gpus != ranks:
            raise UsageError(f"--num_gpus={gpus}, but there are {ranks} ranks, which take one GPU each. Leave it out.")
        return ranks
    return int(max(_count_gpus(-1) if gpus == -1 else gpus, settings.logical_cpus))


def check_batch_splits(data: Data, settings: Settings, *, are_ranks: bool) -> None:
    """Refuses a batch that the replicas cannot share. Ranks accept unequal parts, but `tf.distribute` does not."""
    batch, flag, replicas = data.batch_size, data.batch_size_flag, settings.replica_count
    if batch < replicas or (batch % replicas and not are_ranks):
        if not (are_ranks or settings.dry_run):
            _count_gpus(settings.num_gpus)  # If the GPUs do not exist, that is the mistake to report.
        among = f"{replicas} ranks" if are_ranks else f"{replicas} devices evenly"
        raise UsageError(f"--{flag}={batch} does not split among {among}. Use --{flag}={batch + -batch % replicas}.")


def warn_of_other_replicas(flag_set: FlagSet, settings: Settings, replayed: Launch | None) -> None:
    """Warns if `--hparams_from` repeats a per-replica batch size on another number of replicas."""
    per_replica = [name for name, spec in flag_set.specs.items() if spec.per_replica]
    if per_replica and replayed and replayed.replica_count not in (None, settings.replica_count):
        warn(
            f"The recorded run had {replayed.replica_count} replica(s) and this one has {settings.replica_count}. "
            f"--{per_replica[0]} counts for each, so the same value means another global batch."
        )


def _count_gpus(requested: int | None) -> int:
    """Asks the machine for its GPUs. This loads TensorFlow, so it is done only where the flags leave no other way."""
    from estimator_harness.hardware.devices import count_gpus

    return count_gpus(requested)
