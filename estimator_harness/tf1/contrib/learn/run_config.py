"""The first `RunConfig`. It reads `TF_CONFIG` by older rules, and today's Estimator accepts it too."""

import json
import os
from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_harness.base.errors import Unsupported
from estimator_harness.tf1.contrib.learn.keys import Environment, TaskType

_DEFAULT_UID_WHITE_LIST = [
    "keep_checkpoint_every_n_hours",
    "keep_checkpoint_max",
    "log_step_count_steps",
    "save_checkpoints_secs",
    "save_checkpoints_steps",
    "save_summary_steps",
    "session_config",
    "tf_random_seed",
]
_UNSET = 0


class RunConfig(tf.estimator.RunConfig):
    def __init__(
        self,
        master: str | None = None,
        num_cores: int = 0,
        log_device_placement: bool = False,
        gpu_memory_fraction: float = 1,
        tf_random_seed: int | None = None,
        save_summary_steps: int | None = 100,
        save_checkpoints_secs: int | None = _UNSET,
        save_checkpoints_steps: int | None = None,
        keep_checkpoint_max: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000,
        log_step_count_steps: int | None = 100,
        protocol: str | None = None,
        evaluation_master: str = "",
        model_dir: Any = None,
        session_config: Any = None,
        session_creation_timeout_secs: int = 7200,
    ) -> None:
        # The base class's constructor would refuse forms of TF_CONFIG that were valid for this class.
        if save_checkpoints_secs == _UNSET:
            save_checkpoints_secs = 600 if save_checkpoints_steps is None else None
        self._save_checkpoints_secs = save_checkpoints_secs
        self._save_checkpoints_steps = save_checkpoints_steps
        self._keep_checkpoint_max = keep_checkpoint_max
        self._keep_checkpoint_every_n_hours = keep_checkpoint_every_n_hours
        self._checkpoint_save_graph_def = True
        self._save_summary_steps = save_summary_steps
        self._log_step_count_steps = log_step_count_steps
        self._tf_random_seed = tf_random_seed
        self._session_config = session_config
        self._session_creation_timeout_secs = session_creation_timeout_secs
        self._protocol = protocol
        self._master = master or ""
        self._evaluation_master = evaluation_master or ""
        self._train_distribute = self._eval_distribute = self._experimental_max_worker_delay_secs = None
        self._device_fn = self._service = None
        self._tf_config = tf.ConfigProto(
            intra_op_parallelism_threads=num_cores,
            inter_op_parallelism_threads=num_cores,
            log_device_placement=log_device_placement,
            gpu_options={"per_process_gpu_memory_fraction": gpu_memory_fraction},
        )
        self._read_environment(model_dir)

    def _read_environment(self, model_dir: Any) -> None:
        settings = _tf_config_variable()
        self._model_dir = model_dir or settings.get("model_dir")
        if settings.get("model_dir", self._model_dir) != self._model_dir:
            raise ValueError(f"model_dir is {model_dir}, but TF_CONFIG says {settings['model_dir']}.")
        self._cluster_spec = tf.train.ClusterSpec(settings.get("cluster", {}))
        jobs = self._cluster_spec.as_dict()
        if TaskType.PS in jobs or sum(map(len, jobs.values())) > 1:
            raise Unsupported(
                "tf.contrib.learn trains a cluster through parameter servers, which are not supported. "
                "Remove the cluster from TF_CONFIG, to train in one process."
            )
        self._num_ps_replicas = self._global_id_in_cluster = 0
        self._num_worker_replicas = len(jobs.keys() & {TaskType.MASTER, TaskType.WORKER})
        self._environment: str = settings.get("environment", Environment.LOCAL)
        self._task_type, self._task_id = settings.get("task", {}).get("type"), self.get_task_id()
        leader = TaskType.MASTER if self._environment == Environment.CLOUD else TaskType.WORKER
        self._is_chief = self._task_id == 0 and self._task_type in (None, leader)

    @staticmethod
    def get_task_id() -> int:
        return int(_tf_config_variable().get("task", {}).get("index") or 0)

    @property
    def environment(self) -> str:
        return self._environment

    @property
    def tf_config(self) -> Any:
        """The settings of a cluster's servers. As in 1.15, a local session takes only `session_config`."""
        return self._tf_config

    def uid(self, whitelist: Sequence[str] | None = None) -> str:
        """Describes all settings but those in `whitelist`, which an `experiment_fn` is free to change."""
        free = _DEFAULT_UID_WHITE_LIST if whitelist is None else whitelist
        state = {**vars(self), "_cluster_spec": self._cluster_spec.as_dict()}
        return ", ".join(f"{name}={state[name]!r}" for name in sorted(state) if name.removeprefix("_") not in free)


def _tf_config_variable() -> Any:
    return json.loads(os.environ.get("TF_CONFIG") or "{}")
