"""Chooses the folders of a launch, and checks them if its mode uses them."""

from pathlib import Path

from estimator_harness.api.workload import Workload
from estimator_harness.base.paths import as_path
from estimator_harness.options.settings import Settings
from estimator_harness.planning import folder_checks
from estimator_harness.planning.plan import Folders, Mode
from estimator_harness.planning.steps.checkpoint_search import CheckpointSearch


def choose_folders(workload: Workload, settings: Settings, mode: Mode, search: CheckpointSearch) -> Folders:
    """Returns the checked folders. A benchmark and a standalone job have no run folder, so theirs is a placeholder."""
    if mode in (Mode.BENCHMARK, Mode.STANDALONE):
        return Folders(Path(), search.folder)
    if search.named_path:
        folder_checks.check_export_dir(settings)
    else:
        folder_checks.check_folders(workload, settings, search.folder, trains=mode is Mode.TRAIN)
    return Folders(as_path(settings.model_dir or ""), search.folder)
