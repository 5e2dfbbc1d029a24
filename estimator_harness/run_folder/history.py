"""`history.jsonl`: what each launch was given, and what became of it. Lines are only ever added."""

import datetime
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from estimator_harness.errors import UsageError
from estimator_harness.paths import AnyPath
from estimator_harness.run_folder import json_lines

FILE_NAME = "history.jsonl"
FORMAT = 1

# The values of a start's `mode`.
TRAIN = "train"
EVALUATE = "evaluate"
ADOPTED = "adopted"
"""Launch 0: all that happened in the folder before it had a history."""
SCRIPT = "script"
"""A user's own loop."""

# A file's import is recorded by the thread that imports it.
_appending = threading.RLock()


@dataclass
class Launch:
    """The lines of one launch."""

    start: Mapping[str, Any]
    end: Mapping[str, Any] = field(default_factory=dict)
    set_aside: list[Mapping[str, Any]] = field(default_factory=list)
    halted_at: int | None = None
    """The step at which one of the workload's hooks ended the run."""
    exported: bool = False
    """Whether it wrote its exports after it had trained."""
    later_code: list[Mapping[str, Any]] = field(default_factory=list)
    """The lines about files that it imported after its start."""

    @property
    def number(self) -> int:
        return int(self.start["launch"])

    @property
    def mode(self) -> str:
        return str(self.start["mode"])

    @property
    def flags(self) -> Mapping[str, Any]:
        flags: Mapping[str, Any] = self.start["flags"]
        return flags

    @property
    def code(self) -> Mapping[str, Any]:
        code: Mapping[str, Any] = self.start.get("code", {})
        return code

    @property
    def first_step(self) -> int:
        return int(self.start["first_step"])

    @property
    def last_step(self) -> int | None:
        """The last one that it saved; unknown until it has ended."""
        step: int | None = self.end.get("last_step")
        return step

    @property
    def records_its_end(self) -> bool:
        """A script that only calls `dump_hparam` does not."""
        return self.mode != SCRIPT or bool(self.start.get("runner"))

    @property
    def replica_count(self) -> int | None:
        """Unknown for a run that was trained elsewhere."""
        count: int | None = self.start.get("replica_count")
        return count

    @property
    def weighty_changes(self) -> list[Mapping[str, Any]]:
        """The tracked and the fixed ones."""
        return [change for change in self.start.get("changes", ()) if change["kind"] != "free"]

    def origin_of(self, flag: str) -> str | None:
        origin: str | None = self.start.get("origins", {}).get(flag)
        return origin

    def saved(self, step: int) -> bool:
        made_its_start = not self.start.get("resumed") or bool(self.start.get("warm_start"))
        is_initial = step == self.first_step == 0 and made_its_start
        is_reached = self.last_step is None or step <= self.last_step
        return self.mode != EVALUATE and (self.first_step < step or is_initial) and is_reached


class Stretch(NamedTuple):
    """The steps after `first_step`, up to and with `last_step`."""

    launch: Launch
    first_step: int
    last_step: int


def read(model_dir: AnyPath) -> list[Launch]:
    path = model_dir / FILE_NAME
    launches: dict[int, Launch] = {}
    for _, line in reversed(list(json_lines.backwards(path, {"format": int, "event": str, "launch": int}))):
        if line["format"] > FORMAT:
            raise UsageError(f"{path} has format {line['format']}, from a newer estimator-harness. Upgrade this one.")
        if line["event"] == "start":
            if not (isinstance(line.get("flags"), dict) and isinstance(line.get("first_step"), int) and "mode" in line):
                raise UsageError(f"{path}: the start of launch {line['launch']} is incomplete. Repair or delete it.")
            launches[line["launch"]] = Launch(line)
        elif launch := launches.get(line["launch"]):
            match line["event"]:
                case "end":
                    launch.end = line
                case "set_aside":
                    launch.set_aside.append(line)
                case "halted":
                    launch.halted_at = line.get("step")
                case "exported":
                    launch.exported = True
                case "code":
                    launch.later_code.append(line)
    return list(launches.values())


def append(model_dir: AnyPath, launch: int, event: str, details: Mapping[str, Any]) -> None:
    now = datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds")
    line = {"format": FORMAT, "event": event, "launch": launch, "time": now}
    with _appending:
        json_lines.append(model_dir / FILE_NAME, {**line, **{key: details[key] for key in details if key not in line}})


def maker_of(launches: Sequence[Launch], step: int) -> Launch | None:
    return next((launch for launch in reversed(launches) if launch.saved(step)), None)


def stretches(launches: Sequence[Launch], newest_step: int) -> list[Stretch]:
    """Who made each step of today's weights. A launch from an earlier checkpoint replaces what came after that."""
    result: list[Stretch] = []
    for launch in launches:
        if launch.mode != EVALUATE:
            result = [stretch._replace(last_step=min(stretch.last_step, launch.first_step)) for stretch in result]
            result.append(Stretch(launch, launch.first_step, newest_step if not launch.end else launch.last_step or 0))
    return [stretch for stretch in result if stretch.first_step < stretch.last_step]
