"""Decides what a script finds when it looks at a folder's checkpoints between two calls."""

from estimator_harness.modes.script.journal import checkpoint_list, held_checkpoints
from estimator_harness.modes.script.journal.checkpoint_list import CheckpointList
from estimator_harness.modes.script.journal.script_folder import ScriptFolder
from estimator_harness.run_folder.checkpoints import STATE_FILE


def show_checkpoints(folder: ScriptFolder) -> CheckpointList:
    folder.has_shown_checkpoints = True
    entry = folder.place.next_entry
    if entry:
        folder.lend()
    listed = entry.checkpoints if entry else folder.listed()
    folder.keep(listed.latest)
    return listed


def show_step(folder: ScriptFolder) -> int:
    folder.has_shown_checkpoints = True
    entry = folder.place.next_entry
    return entry.step if entry else checkpoint_list.step_of(folder.path, folder.listed())


def note_reading(folder: ScriptFolder, file_name: str | None) -> None:
    """Is told that the script lists the folder, or reads a checkpoint's file or the state file."""
    if not (entry := folder.place.next_entry):
        folder.keep(folder.listed().latest)
        return
    folder.lend()
    past = entry.checkpoints
    is_there = not past.latest or (folder.path / f"{past.latest}.index").exists()
    is_of_the_past = not file_name or any(f"{file_name}.".startswith(f"{name}.") for name in past.names)
    if past.latest != folder.listed().latest and not (is_there and is_of_the_past):
        folder.lower("the script reads the folder's checkpoint files itself, and they have changed since it last did")
        # A copy of the whole folder then at least names the checkpoint that the script means.
        if (
            file_name == STATE_FILE
            and past.latest
            and is_there
            and folder.launch
            and held_checkpoints.are_held(folder.path)
        ):
            checkpoint_list.write_list(folder.path, past)
