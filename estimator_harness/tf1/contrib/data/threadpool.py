"""Runs an input pipeline on threads of its own."""

from typing import Any

import tensorflow.compat.v1 as tf

from estimator_harness.tf1.contrib.data.transformations import DerivedDataset


class PrivateThreadPool:
    def __init__(self, num_threads: int, display_name: str | None = None, max_intra_op_parallelism: int = 1) -> None:
        self.handle = tf.raw_ops.ThreadPoolHandle(
            num_threads=num_threads, display_name=display_name or "", max_intra_op_parallelism=max_intra_op_parallelism
        )


def override_threadpool(dataset: Any, thread_pool: PrivateThreadPool) -> Any:
    return DerivedDataset(dataset, dataset.element_spec, tf.raw_ops.ThreadPoolDataset, thread_pool=thread_pool.handle)
