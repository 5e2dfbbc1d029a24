"""Kills the demo at random moments, and checks that every run that finishes equals an unbroken one.

    .venv/bin/python benchmarks/crash_test.py [--kills=100] [--seed=0] [-- WORKLOAD FLAGS]

A save takes milliseconds, so kills at uniform times would hardly ever meet one. Each kill therefore aims at a phase,
and comes a random time after it is seen to begin. It is counted by what the dead process left in its folder.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from estimator_harness.run_folder import checkpoint_copies, checkpoints, history, metrics
from estimator_harness.run_folder.storage import files

DEMO = ["resnet", "--flagfile=flags/digits.flags"]
PHASES = ("start-up", "training", "saving", "evaluating")
_POLL_SECONDS = 0.001


def outcome(run: Path) -> dict[str, Any]:
    """Returns all of a run that must not depend on kills. Equal checkpoints mean equal weights and optimizer state."""
    kept = (path for path in run.rglob("*") if path.name.startswith(("model.ckpt-", files.UNFINISHED)))
    rows = metrics.read(run)
    return {
        **{str(path.relative_to(run)): path.read_bytes() for path in kept},
        "state file": (run / checkpoints.STATE_FILE).read_bytes(),
        "ranking": checkpoint_copies.ranking(run),
        "evaluation rows": [row for row in rows if row["split"] == "eval"],
        "training losses": [(row["step"], row["loss"]) for row in rows if row["split"] == "train"],
    }


@dataclass
class Launch:
    process: subprocess.Popen[bytes]
    run: Path
    log: Path
    evaluated_steps: frozenset[int] = frozenset()

    @classmethod
    def start(cls, words: list[str], run: Path, evaluated_steps: frozenset[int] = frozenset()) -> "Launch":
        log = run.with_suffix(".log")
        with log.open("wb") as stderr:
            command = [sys.executable, "-m", "estimator_harness", *words, f"--model_dir={run}"]
            return cls(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=stderr), run, log, evaluated_steps)

    def phase(self) -> str:
        has_stepped = b"  loss " in self.log.read_bytes()  # The first step prints a line.
        if any(
            _is_writing_a_checkpoint(self.run / name)
            for name in ("", checkpoint_copies.BEST, checkpoint_copies.PERIODICAL)
        ):
            return "saving" if has_stepped else "start-up"
        if not has_stepped:
            return "start-up"
        newest = checkpoints.newest(self.run)
        if newest and newest.step in self.evaluated_steps and not metrics.evaluation_at(self.run, newest.step):
            return "evaluating"
        return "training" if not history.read(self.run)[-1].end else "exiting"

    def await_phase(self, phase: str) -> None:
        while self.process.poll() is None and self.phase() != phase:
            time.sleep(_POLL_SECONDS)

    def finish(self) -> None:
        if self.process.wait():
            sys.exit(f"A launch ended with status {self.process.returncode}:\n{self.log.read_text()}")


def _is_writing_a_checkpoint(folder: Path) -> bool:
    return folder.is_dir() and any(name.startswith(f"{files.UNFINISHED}model.ckpt-") for name in os.listdir(folder))  # noqa: PTH208


@dataclass(frozen=True)
class Reference:
    outcome: dict[str, Any]
    start_up_seconds: float
    cycle_seconds: float

    @classmethod
    def measure(cls, words: list[str], run: Path) -> "Reference":
        began = time.monotonic()
        launch = Launch.start(words, run)
        launch.await_phase("training")
        start_up = time.monotonic() - began
        launch.finish()
        result = outcome(run)
        return cls(result, start_up, (time.monotonic() - began - start_up) / max(1, len(result["evaluation rows"])))


def kill(launch: Launch, aim: str, reference: Reference, generator: random.Random) -> str | None:
    """Kills the launch near the phase `aim`. Returns the phase that the kill hit, or None if the run finished first."""
    lead, within = generator.random(), generator.random()
    if aim == "start-up":
        time.sleep(within * reference.start_up_seconds)
    else:
        launch.await_phase("training")
        time.sleep(lead * reference.cycle_seconds)
        launch.await_phase(aim)
        time.sleep(within * {"training": 0.05, "saving": 0.004, "evaluating": 0.1}[aim])
    launch.process.kill()
    return launch.phase() if launch.process.wait() == -signal.SIGKILL else None


def aims(generator: random.Random) -> Iterator[str]:
    while True:
        yield from generator.sample(PHASES, len(PHASES))


def crash_test(words: list[str], kills: int, seed: int, folder: Path) -> dict[str, Any]:
    reference = Reference.measure(words, folder / "unbroken")
    evaluated = frozenset(row["step"] for row in reference.outcome["evaluation rows"])
    generator = random.Random(seed)
    aim = aims(generator)
    met = Counter(dict.fromkeys(PHASES, 0))
    differences: list[list[str]] = []
    while met.total() < kills:
        run = folder / f"run-{len(differences)}"
        while True:
            launch = Launch.start(words, run, evaluated)
            if met.total() == kills or not (phase := kill(launch, next(aim), reference, generator)):
                break
            met[phase] += 1
            print(f"kill {met.total()}: {run.name}, {phase}", file=sys.stderr, flush=True)
        launch.finish()
        ours, theirs = outcome(run), reference.outcome
        differences.append(sorted(name for name in ours.keys() | theirs.keys() if ours.get(name) != theirs.get(name)))
    return {
        "seed": seed,
        "kills": dict(met),
        "finished_runs": len(differences),
        "equal_to_unbroken": differences.count([]),
        "differences": {f"run-{number}": names for number, names in enumerate(differences) if names},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=100, help="the total number of kills")
    parser.add_argument("--seed", type=int, default=0, help="the seed for each kill's phase and delay")
    parser.add_argument("--least_per_phase", type=int, default=10, help="the fewest kills that must hit each phase")
    parser.add_argument("--keep", type=Path, help="a new folder for the runs; by default they are deleted")
    parser.add_argument("words", nargs="*", default=DEMO, help="a command line with a --seed, in place of the demo")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.keep:
            options.keep.mkdir(parents=True)
        report = crash_test(options.words, options.kills, options.seed, options.keep or Path(scratch))
    print(json.dumps(report, indent=2))
    if report["differences"]:
        sys.exit("Some runs differ from the unbroken one.")
    if rare := [phase for phase in PHASES if report["kills"][phase] < options.least_per_phase]:
        sys.exit(f"Too few kills hit these phases: {', '.join(rare)}. Raise --kills.")


if __name__ == "__main__":
    main()
