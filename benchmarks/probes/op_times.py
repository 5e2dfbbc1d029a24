"""Traces a workload's steps, and stamps the time of each kind of op and the step's floating-point operations.

python -m benchmarks.probes.op_times WORKLOAD FLAGS
"""

import math
import sys
from collections import Counter
from typing import Any

from benchmarks.probes.stamped import run
from benchmarks.stamps import stamp

WARM_UP_STEPS = 2


def _hook(spec: Any) -> Any:
    import tensorflow as tf

    v1 = tf.compat.v1
    stamp("operations", _operations(spec.loss))

    class Tracer(v1.train.SessionRunHook):  # type: ignore[misc, name-defined]
        steps = 0

        def before_run(self, run_context: Any) -> Any:
            return v1.train.SessionRunArgs([], options=v1.RunOptions(trace_level=v1.RunOptions.SOFTWARE_TRACE))

        def after_run(self, run_context: Any, run_values: Any) -> None:
            self.steps += 1
            seconds: Counter[str] = Counter()
            for device in run_values.run_metadata.step_stats.dev_stats if self.steps > WARM_UP_STEPS else ():
                for node in device.node_stats:
                    seconds[node.timeline_label.partition(" = ")[2].partition("(")[0]] += node.all_end_rel_micros
            for kind, micros in seconds.items():
                stamp(f"op:{kind}", micros / 1e6)

    return Tracer()


def _operations(loss: Any) -> int:
    """Counts the multiplications and additions in a step's convolutions and matrix products, padding included.

    Each layer is computed once forward, once for its weights' gradient, and but for the first once for its input's.
    """
    from estimator_harness.engine.core.graph_analysis import dataflow

    forward = []
    for op in sorted(dataflow.reached([loss.op], dataflow.data_inputs), key=loss.graph.get_operations().index):
        if op.type in ("Conv2D", "Conv3D", "DepthwiseConv2dNative", "MatMul", "Conv3DBackpropInputV2"):
            small_side = op.inputs[2] if "Backprop" in op.type else op.outputs[0]
            forward.append(2 * math.prod(small_side.shape[:-1]) * op.inputs[1].shape.num_elements())
    return int(3 * sum(forward) - forward[0])


if __name__ == "__main__":
    sys.exit(run(_hook))
