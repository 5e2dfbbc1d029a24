"""The names of the BraTS classes, and of the Dice score of all foreground classes together."""

from estimator_harness import Params

BRATS_CLASSES = ("background", "tumor_core", "peritumoral_edema", "enhancing_tumor")


def whole_metric(params: Params) -> str:
    """Returns the metric name for the Dice score of all foreground classes together."""
    return "whole_tumor" if params.class_names == BRATS_CLASSES else "whole_foreground"
