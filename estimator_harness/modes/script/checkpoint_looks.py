"""Answers a script's own looks at its checkpoints, such as `tf.train.latest_checkpoint`.

While a relaunch passes over finished calls, the folder is ahead of the script. The script is then shown the checkpoints
that it saw at the same place before, so that it makes the same decisions.
"""

import functools
import os
import sys
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

from estimator_harness.base.import_hooks import after_import
from estimator_harness.modes.script.folder_paths import folder_at
from estimator_harness.modes.script.journal import checkpoint_list, looks
from estimator_harness.modes.script.journal.checkpoint_list import CheckpointList
from estimator_harness.modes.script.record.callers import is_on_behalf_of_the_script
from estimator_harness.modes.script.script_run import ScriptRun
from estimator_harness.run_folder.checkpoints import STATE_FILE
from estimator_harness.tf1.patches import estimator_running as private

_PATH_TYPES = (str, bytes, os.PathLike)
_LISTINGS = ("os.listdir", "os.scandir")


def patch_checkpoint_looks(run: ScriptRun) -> None:
    after_import("tensorflow", lambda tf: _patch_state_readers(run))
    if run.options.is_main_process:
        after_import("tensorflow", lambda tf: _patch_file_readers(run))
        after_import("tensorflow_estimator", lambda package: _patch_step_reader(run))


def _patch_state_readers(run: ScriptRun) -> None:
    def answering(stock: Any, answer: Callable[[CheckpointList, str], Any]) -> None:
        def look(checkpoint_dir: Any, latest_filename: Any = None) -> Any:
            if latest_filename not in (None, STATE_FILE) or not isinstance(checkpoint_dir, _PATH_TYPES):
                return stock(checkpoint_dir, latest_filename)
            listed = _checkpoints_to_show(run, checkpoint_dir)
            return answer(listed, os.fsdecode(checkpoint_dir)) if listed else stock(checkpoint_dir, latest_filename)

        _replace_everywhere(stock, look)

    answering(private.checkpoint_management.get_checkpoint_state, CheckpointList.as_state)
    answering(private.checkpoint_management.latest_checkpoint, CheckpointList.latest_path)


def _checkpoints_to_show(run: ScriptRun, directory: Any) -> CheckpointList | None:
    """Returns the checkpoints that a look at `directory` is to find, or None to leave the look to TensorFlow."""
    path = folder_at(directory)
    if not path.is_dir():
        return None
    if not run.is_journaling_here:
        known = run.folders.get(path) if run.options.is_main_process else None
        listed = known.listed() if known else checkpoint_list.read_list(path)
    elif (folder := run.folder(path)) in run.running:
        listed = folder.listed()
    else:
        listed = looks.show_checkpoints(folder)
        if folder.place.next_entry:
            return listed
    return listed if listed.latest else None


def _patch_step_reader(run: ScriptRun) -> None:
    """Patches the private function with which many scripts find their step. Its answer needs no kept checkpoint."""
    stock = private.estimator._load_global_step_from_checkpoint_dir

    def load_step(checkpoint_dir: Any) -> Any:
        if not (run.is_journaling_here and isinstance(checkpoint_dir, _PATH_TYPES)):
            return stock(checkpoint_dir)
        folder = run.folder(folder_at(checkpoint_dir))
        return stock(checkpoint_dir) if folder in run.running else looks.show_step(folder)

    _replace_everywhere(stock, load_step)


def _patch_file_readers(run: ScriptRun) -> None:
    """Notices when the script lists its folder or reads a checkpoint's files, as it does to copy the best one."""
    file_io = private.file_io
    noticing_one = threading.Lock()

    def notice(path: Any, is_listing: bool) -> None:
        if run.running or not run.folders or not isinstance(path, _PATH_TYPES):
            return
        parent, name = (os.fsdecode(path), None) if is_listing else os.path.split(os.fsdecode(path))
        is_of_checkpoints = name is None or name == STATE_FILE or name.startswith("model.ckpt") or "*" in name
        folder = run.folders.get(folder_at(parent or ".")) if is_of_checkpoints and run.is_journaling_here else None
        if folder and noticing_one.acquire(blocking=False):  # What follows lists folders too.
            try:
                if is_on_behalf_of_the_script(2):
                    looks.note_reading(folder, name)
            finally:
                noticing_one.release()

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" or event in _LISTINGS:
            notice(arguments[0], event != "open")

    def noticing(stock: Any, position: int, parameter: str, is_listing: bool = False) -> Any:
        @functools.wraps(stock)
        def read(*arguments: Any, **named: Any) -> Any:
            notice(arguments[position] if len(arguments) > position else named.get(parameter), is_listing)
            return stock(*arguments, **named)

        return read

    sys.addaudithook(audit)
    _replace_everywhere(file_io.copy_v2, noticing(file_io.copy_v2, 0, "src"))
    _replace_everywhere(file_io.list_directory_v2, noticing(file_io.list_directory_v2, 0, "path", is_listing=True))
    private.Saver.restore = noticing(private.Saver.restore, 2, "save_path")
    private.CheckpointReader.__init__ = noticing(private.CheckpointReader.__init__, 1, "prefix")


def _replace_everywhere(stock: Any, replacement: Any) -> None:
    """Replaces a function in each of TensorFlow's modules that has it, under whichever name."""
    functools.update_wrapper(replacement, stock)
    names = {stock.__name__, stock.__name__.removesuffix("_v2"), "listdir"}
    for module_name, module in list(sys.modules.items()):
        if module_name.startswith("tensorflow") and isinstance(module, ModuleType):
            # `vars` would make a module of old names look all of them up, while TensorFlow is still being imported.
            present = object.__getattribute__(module, "__dict__")
            for name in names:
                if present.get(name) is stock:
                    setattr(module, name, replacement)
