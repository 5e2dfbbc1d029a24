"""Times, in turn, steps that begin with the harness's checkpoint, with a blocking one, and with none.

The harness must be told to save once in each round of the phases.
"""

import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.probes.stamped import run
from benchmarks.stamps import stamp
from estimator_harness.run_folder.storage import files

PHASES = ("ours", "blocking", "none")
STEPS_PER_PHASE = 4


def _hook(_spec: Any) -> Any:
    import tensorflow as tf

    class Phases(tf.compat.v1.train.SessionRunHook):  # type: ignore[misc]
        steps, began_at = 0, 0.0

        def begin(self) -> None:
            self.saver, self.folder = tf.compat.v1.train.Saver(max_to_keep=1), Path(tempfile.mkdtemp())

        def before_run(self, run_context: Any) -> None:
            if self.steps % STEPS_PER_PHASE == 0:
                self.tell("stall", self.steps)

        def after_run(self, run_context: Any, run_values: Any) -> None:
            self.steps += 1
            if self.steps % STEPS_PER_PHASE:
                return
            self.tell("phase", self.steps - 1)
            self.began_at = time.monotonic()
            if _phase_at(self.steps) == "blocking":
                self.saver.save(run_context.session, str(self.folder / "model"), self.steps, write_meta_graph=False)
                for path in (*self.folder.iterdir(), self.folder):
                    files.flush(path)

        def tell(self, event: str, step: int) -> None:
            if step >= len(PHASES) * STEPS_PER_PHASE:  # The first round warms up.
                stamp(f"{event}:{_phase_at(step)}", time.monotonic() - self.began_at)

    return Phases()


def _phase_at(step: int) -> str:
    return PHASES[step // STEPS_PER_PHASE % len(PHASES)]


if __name__ == "__main__":
    sys.exit(run(_hook))
