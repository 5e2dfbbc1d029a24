"""Kills scripts under `run` at random moments, and checks that every run that finishes equals an unbroken one.

    .venv/bin/python -m benchmarks.script_crashes [--kills=1000] [--seed=0] [--jobs=2] [--scripts NAME ...]

The scripts are those of tests/scripts_resume/scripts/. The test runs from a copy of the code, so edits do not disturb
it. To split a long test, give each part its own --seed, and add up the reports.
"""

import argparse
import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.running import ROOT

_SCRIPTS = Path("tests", "scripts_resume", "scripts")
_COPIED = (Path("estimator_harness"), Path("benchmarks"), _SCRIPTS)


def _options() -> argparse.Namespace:
    names = sorted(path.stem for path in (ROOT / _SCRIPTS).glob("*.py"))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=1000, help="the total number of kills, shared among the scripts")
    parser.add_argument("--seed", type=int, default=0, help="the seed of the runs, and of the kills' phases and delays")
    parser.add_argument("--scripts", nargs="+", choices=names, default=names, help="the scripts to run; default: all")
    parser.add_argument("--jobs", type=int, default=1, help="the number of scripts that run at a time")
    parser.add_argument("--keep", type=Path, help="a new folder in which runs with a fault are kept, with their logs")
    return parser.parse_args()


def _test_script(folder: Path, seed: int, name: str, kills: int) -> dict[str, Any]:
    script = folder / "code" / _SCRIPTS / f"{name}.py"
    words = ["-m", "benchmarks.script_crashes.one_script", script, folder / name, kills, seed]
    # A forked launch cannot choose its own hash seed.
    variables = {**os.environ, "PYTHONHASHSEED": str(seed), "XDG_CACHE_HOME": str(folder / "cache")}
    done = subprocess.run([sys.executable, *map(str, words)], cwd=folder / "code", env=variables, check=False)
    if done.returncode:
        return {"phases": {}, "signals": {}, "finished_runs": 0, "faults": [f"{name}: the test itself failed"]}
    return dict(json.loads((folder / name / "report.json").read_text()))


def main() -> None:
    options = _options()
    count = len(options.scripts)
    shares = [(options.kills + place) // count for place in range(count)]
    with tempfile.TemporaryDirectory(prefix="crash-test-") as scratch, ThreadPoolExecutor(options.jobs) as pool:
        folder = (options.keep or Path(scratch)).resolve()
        for part in _COPIED:
            shutil.copytree(ROOT / part, folder / "code" / part)
        reports = list(pool.map(functools.partial(_test_script, folder, options.seed), options.scripts, shares))
    totals: dict[str, Counter[str]] = {
        key: sum((Counter(report[key]) for report in reports), Counter()) for key in ("phases", "signals")
    }
    faults = [fault for report in reports for fault in report["faults"]]
    summary = {
        "seed": options.seed,
        "kills": totals["signals"].total(),
        **totals,
        "scripts": {name: sum(each["signals"].values()) for name, each in zip(options.scripts, reports, strict=True)},
        "finished_runs": sum(report["finished_runs"] for report in reports),
        "faults": faults,
    }
    print(json.dumps(summary, indent=2))
    if faults:
        sys.exit("Some runs have a fault.")


if __name__ == "__main__":
    main()
