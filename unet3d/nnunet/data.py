"""The input of `nnunet`: its plan, and the cases that this launch needs."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from estimator_harness import Data, Settings, as_path, warn
from unet3d.flags import agreed, trains
from unet3d.nnunet import prepared, unlabelled
from unet3d.nnunet.config import read_config
from unet3d.nnunet.locations import Location, find_data, reads_no_cases
from unet3d.nnunet.plans import check_plan
from unet3d.nnunet.preprocessing import Preprocessing
from unet3d.nnunet.raw_task import plan_for
from unet3d.nnunet.sampling import PatchSampler
from unet3d.nnunet.variables import CHECKPOINTS, keras_best_score
from unet3d.volumes.cache import prepared_cases
from unet3d.volumes.cases import Case, Fold, patch_source, split
from unet3d.volumes.decathlon import read_task
from unet3d.volumes.survey import Survey, survey

_FOLD_SEED = 12345


def open_data(settings: Settings) -> Data:
    location = find_data(settings)
    found = survey(read_task(location.folder), settings.orientation) if location and location.is_raw else None
    plan = {**settings, **(facts := _plan(settings, location, found))}
    check_plan(plan["patch_size"], plan["spacings"], deep_supervision=settings.deep_supervision and trains(settings))
    if settings.predict_dir:
        facts["new_files"] = unlabelled.new_files(plan)
    if location is None or reads_no_cases(settings):
        return Data(batch_size=settings.batch_size, facts=facts)

    if (settings.predict_only and not settings.benchmark) or (settings.export_only and not settings.validate):
        held_out = functools.partial(_held_out, plan=plan)
        facts["unlabelled"] = (
            unlabelled.from_raw(found.task, plan, held_out)
            if found
            else unlabelled.from_prepared(location.folder, plan, held_out)
        )
        return Data(batch_size=settings.batch_size, facts=facts)
    facts["best_elsewhere"] = _best_of_the_original(settings)
    cases = _raw_cases(settings, found, plan) if found else prepared.labelled_cases(location.folder, plan)
    return _labelled_data(plan, facts, fold_of([[case] for case in cases], plan), settings.replica_count)


def fold_of(groups: Sequence[Sequence[Any]], plan: Mapping[str, Any]) -> Fold:
    """As scikit-learn's shuffled `KFold` cuts them."""
    order = np.random.RandomState(_FOLD_SEED).permutation(len(groups))
    return split(groups, order, plan["fold"], plan["nfolds"], flag="nfolds", trains=trains(plan))


def _best_of_the_original(settings: Settings) -> float | None:
    if not (settings.resume_training and trains(settings)) or settings.clean or settings.benchmark:
        return None
    return keras_best_score(
        as_path(settings.ckpt_dir) if settings.ckpt_dir else as_path(settings.model_dir) / CHECKPOINTS
    )


def _plan(settings: Settings, location: Location | None, found: Survey | None) -> dict[str, Any]:
    if found:
        return agreed(settings, plan_for(found, settings))
    if not location:
        return {}
    config = read_config(location.folder, settings.dim, settings.task)
    if settings.spacings not in ((), config["spacings"]):
        warn(f"{location.folder} has the spacings {config['spacings']}, and the network {settings.spacings}.")
    return agreed(settings, config)


def _raw_cases(settings: Settings, found: Survey, plan: Mapping[str, Any]) -> list[Case]:
    steps = Preprocessing.of(plan)
    return prepared_cases(
        settings,
        found,
        f"nnunet 1 {steps}",
        lambda volume, labels: steps.for_training(volume.voxels, volume.spacing, labels),
    )


def _labelled_data(plan: Mapping[str, Any], facts: dict[str, Any], fold: Fold, replicas: int) -> Data:
    size, volumes, flag = plan["patch_size"], plan["batch_size"], "batch_size"
    if plan["dim"] == 2:
        volumes, flag = 1 if plan["benchmark"] else plan["nvol"], "nvol"
        size = (plan["batch_size"] // volumes, *size)
    volumes *= replicas
    sampler = PatchSampler(
        size, plan["dim"], plan["oversampling"], plan["augmentations"], plan["revision"] == "earlier"
    )
    facts["sampler"] = sampler
    facts["epoch_steps"] = plan["steps_per_epoch"] or math.ceil(len(fold.train) / volumes)
    draw = sampler.centre if plan["benchmark"] else sampler
    source = patch_source(fold.train, draw, (*size, plan["in_channels"]), volumes) if trains(plan) else None
    return fold.as_data(source, facts, volumes, flag)


def _held_out(cases: Sequence[Any], plan: Mapping[str, Any]) -> list[Any]:
    return list(fold_of([[case] for case in cases], plan).validation)
