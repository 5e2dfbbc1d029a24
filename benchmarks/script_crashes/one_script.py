"""Runs the crash test of one script, and writes FOLDER/report.json.

    python -m benchmarks.script_crashes.one_script SCRIPT FOLDER KILLS SEED

Kills at uniform times would hardly ever meet a save, and would seldom let a run get far. So each phase that a launch
enters has a chance of a kill, at a random time within the phase's usual length. A kill is counted by the phase that it
hit, and only if it ended the launch.
"""

import itertools
import json
import random
import shutil
import signal
import statistics
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

from benchmarks.script_crashes import phases
from benchmarks.script_crashes.forked_launch import ForkedLaunch, InChild, preload
from estimator_harness.base.errors import Stopped
from estimator_harness.commands.verification.scripts.comparison import lowered_guarantee
from estimator_harness.run_folder import history, metrics
from estimator_harness.run_folder.storage.files import UNFINISHED

# The number of kills that a phase would draw over one unbroken run, however often the run enters it.
_KILLS_PER_RUN = {
    phases.START_UP: 0.06,
    phases.BUILDING: 0.2,
    phases.STEPPING: 2.5,
    phases.SAVING: 2.5,
    phases.EVALUATING: 0.8,
    phases.PREDICTING: 0.4,
    phases.EXPORTING: 0.5,
    phases.BETWEEN_CALLS: 0.5,
    phases.EXITING: 0.35,
}
_HIGHEST_CHANCE = 0.4
_SIGTERM_SHARE = 0.15
_SAVE_SECONDS = 0.002


class CrashTest:
    def __init__(self, script: Path, folder: Path, seed: int) -> None:
        self._name = script.stem
        self._run, self._unbroken = folder / "run", folder / "unbroken"
        self._log = folder / "launches.log"
        self._words = [*["--tf1"] * _needs_tf1(script), f"--seed={seed}", str(script), f"--output_dir={self._run}"]
        self._generator = random.Random(f"{seed} {script.stem}")
        self._chances: dict[str, float] = {}
        self._seconds: dict[str, float] = {}
        self.phases: Counter[str] = Counter()
        self.signals: Counter[str] = Counter()
        self.faults: list[str] = []
        self.finished_runs = 0

    def run(self, kills: int) -> None:
        if fault := self._run_unbroken():
            self.faults.append(f"{self._name}, unbroken: {fault}")
            return
        for number in itertools.count():
            if self.signals.total() >= kills:
                return
            self._log.unlink(missing_ok=True)
            hits: list[str] = []
            fault = self._run_with_kills(kills, hits) or self._difference()
            print(f"{self._name}, run {number}: {len(hits)} kills, {fault or 'equal'}", file=sys.stderr, flush=True)
            if fault:
                self.faults.append(f"{self._name}, run {number}: {fault}. Its kills: {', '.join(hits)}")
                kept = self._run.rename(self._run.with_name(f"run-{number}"))
                self._log.rename(kept / self._log.name)
                if not hits:
                    return
            else:
                shutil.rmtree(self._run)

    def _run_unbroken(self) -> str | None:
        """Makes the run that the others must equal, and measures how often and how long it is in each phase."""
        self._run.mkdir(parents=True)
        launch = ForkedLaunch(self._words, self._log)
        entered = [(phase, time.monotonic()) for phase in launch.announcements()]
        if status := launch.wait():
            return self._failure(status)
        lengths = defaultdict(list)
        lasting = [entry for entry in entered if entry[0] != phases.SAVING]
        for (phase, began), (_, ended) in itertools.pairwise([*lasting, ("", time.monotonic())]):
            lengths[phase].append(ended - began)
        self._seconds = {phase: statistics.mean(each) for phase, each in lengths.items()} | {
            phases.SAVING: _SAVE_SECONDS
        }
        counts = Counter(phase for phase, _ in entered)
        self._chances = {phase: min(_KILLS_PER_RUN[phase] / count, _HIGHEST_CHANCE) for phase, count in counts.items()}
        self._run.rename(self._unbroken)
        return self._inexact(self._unbroken)

    def _run_with_kills(self, kills: int, hits: list[str]) -> str | None:
        self._run.mkdir()
        while True:
            launch = ForkedLaunch(self._words, self._log)
            number = self._kill(launch) if self.signals.total() < kills else None
            phase = launch.phase
            status = launch.wait()
            if status == 0:
                self.finished_runs += 1
                return None
            if not number or status not in (-number, *[Stopped.exit_status] * (number == signal.SIGTERM)):
                return self._failure(status)
            if number == signal.SIGKILL:
                phase = phases.SAVING if self._was_saving(launch) else launch.phase
            self.phases[phase] += 1
            self.signals[number.name] += 1
            hits.append(f"{number.name} {phase}")
            with self._log.open("a") as log:
                print(f"----- {hits[-1]}, status {status}", file=log)

    def _kill(self, launch: ForkedLaunch) -> signal.Signals | None:
        for phase in launch.announcements():
            if self._generator.random() < self._chances.get(phase, 0):
                time.sleep(self._generator.random() * self._seconds[phase])
                number = signal.SIGTERM if self._generator.random() < _SIGTERM_SHARE else signal.SIGKILL
                launch.send(number)
                launch.catch_up()
                return number
        return None

    def _was_saving(self, launch: ForkedLaunch) -> bool:
        return any(path.stat().st_ctime >= launch.began for path in self._run.rglob(f"{UNFINISHED}*"))

    def _failure(self, status: int) -> str:
        return f"a launch ended with status {status}: {self._log.read_text(errors='replace')[-600:]}"

    def _inexact(self, run: Path) -> str | None:
        guarantee = lowered_guarantee(run, self._model_dirs())
        return guarantee and f"the guarantee is {guarantee}"

    def _model_dirs(self) -> list[str]:
        return [str(path.parent.relative_to(self._unbroken)) for path in self._unbroken.rglob(history.FILE_NAME)]

    def _difference(self) -> str | None:
        from estimator_harness.commands.verification.scripts import products

        runs = (self._unbroken, self._run)
        for model_dir in self._model_dirs():
            ours, theirs = (run / model_dir for run in runs)
            if found := products.weights_difference(ours, theirs):
                return f"in {model_dir}, {found}"
            if _evaluation_rows(ours) != _evaluation_rows(theirs):
                return f"the evaluations in {model_dir}/{metrics.FILE_NAME} differ"
        if len({json.dumps(json.loads((run / "results.json").read_text()), sort_keys=True) for run in runs}) > 1:
            return "results.json differs"
        return products.exports_difference(*runs) or self._inexact(self._run)


def _needs_tf1(script: Path) -> bool:
    return script.name.startswith("tf1_")


def _evaluation_rows(model_dir: Path) -> list[object]:
    return [row for row in metrics.read(model_dir) if row["split"] != "train"]


def main() -> None:
    script, folder = map(Path, sys.argv[1:3])
    kills, seed = map(int, sys.argv[3:])
    preload(tf1=_needs_tf1(script))
    test = CrashTest(script, folder, seed)
    test.run(kills)
    report = {name: getattr(test, name) for name in ("phases", "signals", "finished_runs", "faults")}
    (folder / "report.json").write_text(json.dumps(report))


if __name__ == "__main__":
    run_script = None
    try:
        main()
    except InChild as child:
        run_script = child.run
    if run_script:
        run_script()
