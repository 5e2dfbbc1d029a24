"""Runs one launch of `verify`: a few steps of the workload, with a digest logged for each batch.

The program's only argument is the path of a JSON file that holds a `ProbeRequest`.
"""

import dataclasses
import hashlib
import json
import os
import signal
import sys
import time
from pathlib import Path
from typing import Any

from estimator_harness.api.schedule import Schedule
from estimator_harness.api.sources import Data
from estimator_harness.api.workload import Params, Workload
from estimator_harness.base.errors import UsageError
from estimator_harness.base.signatures import call_with_accepted_arguments
from estimator_harness.commands.main import main
from estimator_harness.commands.registry import find_workload
from estimator_harness.commands.verification.probe_files import ProbeRequest
from estimator_harness.hardware.environment import prepare_environment
from estimator_harness.options.settings import Settings
from estimator_harness.run_folder.checkpoints import Checkpoint
from estimator_harness.run_folder.layout import checkpoint_folder_of

_SAVE_PATIENCE_SECONDS = 600


class _ProbedWorkload:
    def __init__(self, workload: Workload, request: ProbeRequest) -> None:
        self._workload = workload
        self._request = request
        self._saved_step = 0
        self._is_chief = False

    def workload(self) -> Workload:
        changes: dict[str, Any] = {"model_fn": self._model_fn, "data": self._data, "schedule": self._schedule}
        return dataclasses.replace(self._workload, **changes, importer=None)

    def _data(self, settings: Settings) -> Data:
        data = self._workload.data(settings)
        # An evaluation can take hours. The fingerprints are left out so that a change shows as another batch.
        return dataclasses.replace(data, validation=None, fingerprints={})

    def _schedule(self, settings: Settings, data: Data) -> Schedule:
        total = min(self._request.steps, self._workload.schedule(settings, data).total_steps)
        if total < 2:
            raise UsageError(f"The run has {total} step(s), which leaves no room for a kill. Make it longer.")
        self._saved_step = total // 2
        return Schedule(total, save_steps={self._saved_step}, evaluates=False)

    def _model_fn(self, features: Any, labels: Any, mode: str, params: Params, config: Any) -> Any:
        arguments = {"features": features, "labels": labels, "mode": mode, "params": params, "config": config}
        spec = call_with_accepted_arguments(self._workload.model_fn, arguments)
        self._is_chief = params.shard.index == 0 or self._is_chief  # Mirrored replicas share this object.
        hook = self._hook([features, [] if labels is None else labels], params.random_key[1])
        return spec._replace(training_hooks=(*spec.training_hooks, hook))

    def _hook(self, batch: Any, step: Any) -> Any:
        import tensorflow as tf

        after_step = self._after_step

        class Hook(tf.compat.v1.train.SessionRunHook):  # type: ignore[misc]
            def before_run(self, run_context: Any) -> Any:
                return tf.compat.v1.train.SessionRunArgs([step, tf.nest.flatten(batch, expand_composites=True)])

            def after_run(self, run_context: Any, run_values: Any) -> None:
                after_step(int(run_values.results[0]) + 1, run_values.results[1])

        return Hook()

    def _after_step(self, step: int, arrays: list[Any]) -> None:
        import numpy as np

        digest = hashlib.sha256()
        for array in map(np.asarray, arrays):
            digest.update(repr(array.tolist()).encode() if array.dtype == object else array.tobytes())
        self._log(step=step, batch=digest.hexdigest())
        if self._request.is_killed and self._is_chief and step == self._saved_step + 1:
            model_dir = Path(self._request.model_dir)
            index = Checkpoint(checkpoint_folder_of(model_dir) or model_dir, self._saved_step).index
            deadline = time.monotonic() + _SAVE_PATIENCE_SECONDS
            while not index.exists() and time.monotonic() < deadline:
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGKILL)

    def _log(self, **entry: Any) -> None:
        if not self._is_chief:
            return
        with Path(self._request.log_file).open("a", encoding="utf-8") as file:
            file.write(json.dumps(entry) + "\n")


def run() -> int:
    prepare_environment()
    request = ProbeRequest(**json.loads(Path(sys.argv[1]).read_bytes()))
    words = [*request.words, f"--model_dir={request.model_dir}"]
    return main(words, workload=_ProbedWorkload(find_workload(request.workload), request).workload())


if __name__ == "__main__":
    # A class of `__main__` would count as the user's code, whose use of the clock lowers the guarantee.
    from estimator_harness.commands.verification import probe

    sys.exit(probe.run())
