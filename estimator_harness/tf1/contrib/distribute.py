"""The strategies of `tf.contrib.distribute`, which counted GPUs where today's take devices."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf
from tensorflow.python.distribute import cross_device_ops as reductions


class MirroredStrategy(tf.distribute.MirroredStrategy):
    def __init__(
        self,
        devices: Sequence[str] | None = None,
        num_gpus: int | None = None,
        num_gpus_per_worker: int | None = None,
        cross_device_ops: Any = None,
        auto_shard_dataset: bool = False,  # It only ever applied to several workers.
        cross_tower_ops: Any = None,
    ) -> None:
        if sum(each is not None for each in (devices, num_gpus, num_gpus_per_worker)) > 1:
            raise ValueError("Give only one of devices, num_gpus and num_gpus_per_worker.")
        count = num_gpus_per_worker if num_gpus is None else num_gpus
        if count is not None:
            devices = [f"/device:GPU:{index}" for index in range(count)] or ["/device:CPU:0"]
        super().__init__(devices, cross_device_ops or cross_tower_ops)


class CollectiveAllReduceStrategy(tf.distribute.experimental.MultiWorkerMirroredStrategy):
    def __init__(
        self, num_gpus_per_worker: int = 0, communication: Any = tf.distribute.experimental.CollectiveCommunication.AUTO
    ) -> None:
        resolvers = tf.distribute.cluster_resolver
        task = resolvers.TFConfigClusterResolver()
        with_gpus = resolvers.SimpleClusterResolver(
            task.cluster_spec(),
            task_type=task.task_type,
            task_id=task.task_id,
            num_accelerators={"GPU": num_gpus_per_worker},
            rpc_layer=task.rpc_layer,
        )
        super().__init__(communication, with_gpus)


class AllReduceCrossDeviceOps(reductions.AllReduceCrossDeviceOps):
    """Sums gradients across devices. Unlike in 1.15, small ones are not packed by size, which only affects speed."""

    def __init__(
        self,
        all_reduce_alg: str = "nccl",
        num_packs: int = 1,
        agg_small_grads_max_bytes: int = 0,
        agg_small_grads_max_group: int = 10,
    ) -> None:
        super().__init__(all_reduce_alg, num_packs)


class DistributeConfig(NamedTuple):
    train_distribute: Any = None
    eval_distribute: Any = None
    remote_cluster: Any = None
