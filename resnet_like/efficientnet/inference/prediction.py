"""Classifies new images, for `--mode=predict` and `--predict_dir`."""

import time
from typing import Any

from estimator_harness import Params, Predict, UsageError
from resnet_like.efficientnet.original.log import TrainerLog
from resnet_like.efficientnet.variables import EMA, RAW, has_averages
from resnet_like.prediction import classify, show, show_top_classes, write_table

_BENCHMARK_PASSES = 50


def run_prediction(predict: Predict, params: Params) -> None:
    """Prints the class of each image. `--mode=predict` also prints timings, and `--benchmark` prints only those."""
    if params.use_ema and not has_averages(params.stored_variables):
        raise UsageError("--use_ema: the checkpoint has no averaged weights. Leave the flag out.")

    def with_weights(images: Any) -> Any:
        return predict({EMA if params.use_ema else RAW: images})

    if params.predict_dir and not params.benchmark:
        show_top_classes(with_weights, params, params.predict_batch_size)
        return
    next(classify(with_weights, params, 1))  # Builds the graph before the clock starts.
    TrainerLog(params).open()
    passes, began = _BENCHMARK_PASSES if params.benchmark else 1, time.perf_counter()
    for _ in range(passes):
        results = list(classify(with_weights, params, params.predict_batch_size))
    seconds, count = time.perf_counter() - began, passes * len(results)
    if not params.benchmark:
        for file, (best, *_) in results:
            name = "" if best.name == str(best.label) else f" ({best.name})"
            show(f"{file}: class {best.label}{name}, confidence {best.probability:.2%}")
    show(f"Total time for {count} images: {seconds:.4f} s")
    show(f"Throughput: {count / seconds:.2f} images/s")
    show(f"Latency: {seconds / count:.6f} s per image")
    if params.output_dir:
        write_table(results, params)
