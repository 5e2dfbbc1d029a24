"""The evaluation and prediction benchmarks of NVIDIA's UNet3D trainer, which use random weights."""

import itertools
from collections.abc import Iterator

import numpy as np

from estimator_harness import Params, Predict, warn
from unet3d.original.timing import time_calls
from unet3d.unet import brats
from unet3d.unet.inference import evaluate, network_view, passes_whole
from unet3d.unet.original.log import UnetLog
from unet3d.volumes.geometry import Array, centred


def evaluate_fresh_weights(predict: Predict, params: Params) -> None:
    """Evaluates a network with random weights, and logs the scores."""
    warn("--benchmark restores no checkpoint, so these are the scores of random weights.")
    UnetLog(params).evaluation(evaluate(predict, params))


def time_prediction(predict: Predict, params: Params) -> None:
    """Runs `--warmup_steps` batches, times as many more (at least one), and logs the figures."""
    warmup, size = params.warmup_steps, params.batch_size
    if params.exec_mode == "debug_predict":
        shape = params.synthetic_shape or ((64, 64, 64) if params.revision == "2020" else brats.VIEW_SHAPE)
        values = np.random.standard_normal((*shape, params.in_channels)).astype(np.float32)
        while (is_outside := np.abs(values) > 2).any():
            values[is_outside] = np.random.standard_normal(np.count_nonzero(is_outside))
        volumes: Iterator[Array] = itertools.repeat(values)
    else:
        views = (network_view(case.whole()[0], params) for case in itertools.cycle(params.cases.validation))
        volumes = (view if passes_whole(view, params) else centred(view, params.input_shape) for view in views)
    batches = (np.stack(list(itertools.islice(volumes, size))) for _ in itertools.count())
    seconds = time_calls(predict, batches, warmup, max(1, warmup))
    UnetLog(params).timing("inference" if params.exec_mode == "debug_predict" else "test", seconds)
