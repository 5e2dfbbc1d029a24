"""Evaluation and prediction, with a checkpoint or a SavedModel."""

import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import softmax

from estimator_harness import AnyPath, Params, Predict, Spread, as_path, tell, warn
from unet3d import sliding_window
from unet3d.dice import dice_by_class, means_over_cases
from unet3d.flags import class_metrics
from unet3d.nnunet.locations import META_SUFFIX, output_name
from unet3d.nnunet.log import NnunetLog
from unet3d.nnunet.plans import multiples_of
from unet3d.nnunet.preprocessing import restored
from unet3d.nnunet.unlabelled import Preprocessed, Unlabelled, preprocessed
from unet3d.timing import time_calls
from unet3d.volumes.cases import Case, write_array
from unet3d.volumes.geometry import Array
from unet3d.volumes.new_files import segment_new_files
from unet3d.volumes.nifti import Volume, turned

_VOXELS_PER_PASS = 64 * 192 * 160  # In 2D: a training batch of the first task.


def logits_of(predict: Predict, params: Params, image: Array) -> Array:
    def once(volume: Array) -> Array:
        if params.dim == 3:
            return sliding_window.with_flags(predict, volume, params.patch_size, params)
        multiples, slices = multiples_of(params.patch_size, params.spacings), _VOXELS_PER_PASS // volume[0, ..., 0].size
        return sliding_window.by_slices(predict, volume, params.patch_size, multiples, max(1, slices))

    image = np.asarray(image, np.float32)
    return sliding_window.flip_averaged(once, image, range(3 - params.dim, 3)) if params.tta else once(image)


def evaluate(predict: Predict, params: Params, spread: Spread | None = None) -> dict[str, float]:
    """In the preprocessed geometry."""

    def score(case: Case) -> dict[str, float]:
        image, labels = case.whole()
        by_class = dice_by_class(logits_of(predict, params, image).argmax(axis=-1), labels, params.n_class)
        return {**dict(zip(class_metrics(params), by_class, strict=True)), "mean_dice": float(np.mean(by_class[1:]))}

    return means_over_cases(params, score, spread)


def run_mode(predict: Predict, params: Params) -> None:
    """Whichever of evaluation, prediction and its benchmark the flags ask for."""
    if params.predict_dir:
        segment_new_files(params, functools.partial(_mask_of, predict, params))
    elif params.benchmark:
        _time_prediction(predict, params)
    elif "unlabelled" not in params:
        NnunetLog(params).evaluation(evaluate(predict, params))
    else:
        NnunetLog(params).open()
        # Unsaved, one case is enough to show that an export works.
        _predict_all(predict, params, params.unlabelled[: 1 if params.export_only and not params.save_preds else None])


def _predict_all(predict: Predict, params: Params, cases: Sequence[Unlabelled]) -> None:
    if not (params.save_preds or params.export_only):
        warn("The predictions are not kept. Add --save_preds, or use --predict_dir for masks.")
    unplaced = 0
    for number, case in enumerate(cases, start=1):
        _probabilities(predict, params, case.name, opened := case.open())
        unplaced += opened.meta is None
        tell(f"{number}/{len(cases)}  {_folder(params) / f'{case.name}.npy' if params.save_preds else case.name}")
    if unplaced and params.save_preds:
        warn(f"{unplaced} cases have no {META_SUFFIX}, so their predictions stay in the preprocessed geometry.")


def _mask_of(predict: Predict, params: Params, name: str, volume: Volume) -> Array:
    return np.asarray(_probabilities(predict, params, name, preprocessed(volume, params)).argmax(axis=-1).T, np.uint8)


def _probabilities(predict: Predict, params: Params, name: str, case: Preprocessed) -> Array:
    """Along the Z, Y and X of the case's file."""
    probabilities: Array = softmax(logits_of(predict, params, case.image), axis=-1)
    probabilities = probabilities if case.meta is None else restored(probabilities, case.meta)
    probabilities = turned(probabilities.swapaxes(0, 2), params.orientation, case.orientation).swapaxes(0, 2)
    if params.save_preds:
        write_array(_folder(params) / f"{name}.npy", np.moveaxis(probabilities, -1, 0))
    return probabilities


def _folder(params: Params) -> AnyPath:
    name = output_name("preds", params, f"_fold_{params.fold}")
    return as_path(params.model_dir) / (f"{name}_tta" if params.tta else name)


def _time_prediction(predict: Predict, params: Params) -> None:
    cases = itertools.cycle(params.cases.train or params.cases.validation)

    def batches() -> Iterator[Array]:
        while True:
            patches = [
                params.sampler.centre(next(cases))[0] for _ in range(params.batch_size if params.dim == 3 else 1)
            ]
            yield np.asarray(patches if params.dim == 3 else patches[0], np.float32)

    steps = params.benchmark_warmup_steps, params.benchmark_steps
    if params.sw_benchmark:
        seconds = time_calls(
            lambda image: logits_of(predict, params, image), (np.array(c.whole()[0]) for c in cases), *steps
        )
    else:
        seconds = time_calls(predict, batches(), *steps)
    NnunetLog(params).timing("predict", seconds, 1 if params.sw_benchmark else params.batch_size)
