"""Finds validation cases that the network is or was trained on, because such cases inflate its score."""

from collections.abc import Collection

from estimator_harness import Settings, UsageError, trains, warn
from unet3d.volumes.cases import Fold
from unet3d.volumes.problems import first_few

_MAX_OVERLAP = 0.05


def count_overlap(fold: Fold, settings: Settings) -> int:
    """Returns how many validation cases have the same image as a training case, and refuses more than 5%."""
    if settings.benchmark or settings.predict_only:
        return 0
    # A resume on another fold is refused as a change of a fixed flag, so training looks only at its own fold.
    record = {} if trains(settings) else settings.trained_on
    digests = {*record.get("training_cases", {}).values(), *record.get("training_images", ())}
    if not record:
        digests |= {digest for case in fold.train for digest in case.short_digests}
    copies = [case.name for case in fold.validation if digests & case.short_digests]
    _warn_of_names(fold, record.get("training_cases", {}), copies)
    if copies:
        found = (
            f"{len(copies)} of the {len(fold.validation)} validation cases ({first_few(copies)}) have the same image "
            "as a training case, so the score would be too high."
        )
        # A run that began on exactly these cases must be able to resume.
        is_allowed = settings.allow_validation_overlap or fold.matches_record(settings.trained_on)
        if len(copies) > _MAX_OVERLAP * len(fold.validation) and not is_allowed:
            raise UsageError(f"{found} Check --fold, remove the copies, or add --allow_validation_overlap.")
        warn(found)
    return len(copies)


def _warn_of_names(fold: Fold, trained: Collection[str], copies: Collection[str]) -> None:
    """Warns of validation cases that are named like training cases.

    Unrelated tasks often share names, so this is no error.
    """
    if named := [c.name for c in fold.validation if c.has_own_name and c.name in trained and c.name not in copies]:
        warn(
            f"{len(named)} of the {len(fold.validation)} validation cases ({first_few(named)}) have the names of cases "
            "that the network was trained on, so the score may be too high. Check --fold and the data."
        )
