"""Uses trained weights on new images: `--mode=predict`, `--predict_dir` and the exports."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from estimator_harness import Data, Export, Params, Predict, Settings, UsageError, tell
from resnet_like.data.geometry import RawPixels
from resnet_like.efficientnet.examples import DCT_METHOD
from resnet_like.efficientnet.flags import SAVED_MODEL
from resnet_like.efficientnet.log import TrainerLog
from resnet_like.efficientnet.passes import better_weights, passes_in
from resnet_like.efficientnet.variables import EMA, RAW, has_averages
from resnet_like.prediction import classify, show, show_top_classes, write_table
from resnet_like.serving import ENCODED, FLOATS, Receivers

_BENCHMARK_PASSES = 50


def run_prediction(predict: Predict, params: Params) -> None:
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


def exports(settings: Settings, data: Data, results: Mapping[str, Any]) -> Sequence[Export]:
    weights = EMA if settings.use_ema else better_weights(data.facts["passes"] or passes_in(results))
    tell(f"Exporting the {'averaged' if weights == EMA else 'raw'} weights.")
    geometry = RawPixels(settings.eval_img_size, settings.eval_img_size)
    receivers = Receivers(
        geometry,
        DCT_METHOD,
        lambda images: {weights: images},
        takes_any_size=True,
        pixel_range=data.facts["pixel_range"],
    )
    forms = [Export(receivers.floats, SAVED_MODEL, timestamped=False)] if settings.export_SavedModel else []
    if settings.was_given("export_dir"):
        forms += [Export(receivers.encoded, ENCODED), Export(receivers.floats, FLOATS)]
    return forms
