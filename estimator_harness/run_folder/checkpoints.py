"""Name-based checkpoints as files: `model.ckpt-<step>.*`, and the `checkpoint` state file that lists them."""

import re
from dataclasses import dataclass
from pathlib import Path

from estimator_harness.run_folder import files

STATE_FILE = "checkpoint"
CHECKPOINT_FILE = re.compile(r"model\.ckpt-(?P<step>0|[1-9]\d*)\.(index|meta|data-\d+-of-\d+)")


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    step: int

    @property
    def name(self) -> str:
        return f"model.ckpt-{self.step}"

    @property
    def prefix(self) -> Path:
        return self.folder / self.name

    def files(self) -> list[Path]:
        """The index comes last. It marks a whole checkpoint, so it is the last to arrive and the first to go."""
        found = (path for path in self.folder.glob(f"{self.name}.*") if CHECKPOINT_FILE.fullmatch(path.name))
        return sorted(found, key=lambda path: path.suffix == ".index")

    def copy_to(self, folder: Path) -> None:
        for path in self.files():
            files.copy(path, folder / path.name)

    def delete(self) -> None:
        for path in reversed(self.files()):
            path.unlink()


def in_folder(folder: Path) -> list[Checkpoint]:
    """Oldest first. The files decide, because a kill can leave the state file one behind."""
    matches = (CHECKPOINT_FILE.fullmatch(path.name) for path in folder.glob("model.ckpt-*.index"))
    return [Checkpoint(folder, step) for step in sorted(int(match["step"]) for match in matches if match)]


def newest(folder: Path) -> Checkpoint | None:
    return next(reversed(in_folder(folder)), None)


def named_in_state(folder: Path) -> str | None:
    state = folder / STATE_FILE
    named = state.is_file() and re.search(r'^model_checkpoint_path: "(.*)"', state.read_text(errors="replace"))
    return Path(named[1]).name if named else None


def find_prefix(path: Path) -> Path | None:
    """The checkpoint that a user means by a folder, a prefix or one of a checkpoint's files."""
    if path.is_dir():
        if found := newest(path):
            return found.prefix
        if not (named := named_in_state(path)):
            return None
        path = path / named
    prefix = Path(re.sub(r"\.(index|meta|data-\d+-of-\d+)$", "", str(path)))
    return prefix if Path(f"{prefix}.index").is_file() else None


def update_state(folder: Path, keep: int = 0) -> None:
    """Lists the newest `keep` checkpoints in the state file and deletes the others; 0 keeps all."""
    found = in_folder(folder)
    kept = found[-keep:]
    if not kept:
        (folder / STATE_FILE).unlink(missing_ok=True)
        return
    lines = [f'model_checkpoint_path: "{kept[-1].name}"']
    lines += [f'all_model_checkpoint_paths: "{checkpoint.name}"' for checkpoint in kept]
    state, text = folder / STATE_FILE, "\n".join(lines) + "\n"
    if not state.exists() or state.read_bytes() != text.encode():
        files.write_text(state, text)
    for checkpoint in found[: -len(kept)]:
        checkpoint.delete()
