"""Follows each of the harness's steps with a bare `session.run` of the same `train_op`, and times both."""

import sys
import time
from typing import Any

from benchmarks.probes.stamped import run
from benchmarks.stamps import stamp


def _hook(spec: Any) -> Any:
    import tensorflow as tf

    class BareSteps(tf.compat.v1.train.SessionRunHook):  # type: ignore[misc]
        steps, left_at = 0, 0.0

        def after_run(self, run_context: Any, run_values: Any) -> None:
            self.steps += 1
            came_at = time.monotonic()
            if self.steps > 1:  # After the first, the harness checks that the global step is its own count.
                tf.compat.v1.Session.run(run_context.session, spec.train_op)
            if self.steps > 3:
                bare = time.monotonic() - came_at
                stamp("inside", came_at - self.left_at)
                stamp("bare", bare)
            self.left_at = time.monotonic()

    return BareSteps()


if __name__ == "__main__":
    sys.exit(run(_hook))
