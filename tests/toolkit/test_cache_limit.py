"""The size limit of the cache of prepared volumes."""

import os
import signal
import subprocess
import sys

from support.command_line import cli
from support.tiny_volumes import cubes, tiny_nnunet, write_task

from estimator_harness import CacheClaim

CLAIMING = """
import sys, pathlib, estimator_harness
folder = pathlib.Path(sys.argv[1])
claim = estimator_harness.CacheClaim(folder, [folder / "a.npy"])
print(flush=True)
sys.stdin.read()
"""


def names_in(folder):
    return sorted(path.name for path in folder.iterdir() if path.is_file())


def test_the_oldest_files_go_first_and_a_claim_ends_with_its_process(tmp_path):
    with subprocess.Popen([sys.executable, "-c", CLAIMING, tmp_path], stdin=-1, stdout=-1) as other:
        other.stdout.readline()
        for age, name in enumerate(["d.npy", "c.npy", "b.npy", "a.npy.123", "a.npy", "notes.txt"]):
            (tmp_path / name).write_bytes(b"0123456789")
            os.utime(tmp_path / name, (1000 - age,) * 2)
        claim = CacheClaim(tmp_path, [])
        claim.trim("*.npy*", 35)
        assert names_in(tmp_path) == ["a.npy", "a.npy.123", "d.npy", "notes.txt"]
        other.send_signal(signal.SIGKILL)
    claim.trim("*.npy*", 10)
    assert names_in(tmp_path) == ["d.npy", "notes.txt"]


def test_a_launch_evicts_the_cases_of_others_and_never_its_own(task, tmp_path, run):
    cache = tmp_path / "cache"
    flags = ["--exec_mode=predict", "--benchmark", "--warmup_steps=0", "--bench_steps=1", f"--cache_dir={cache}"]
    cli(*tiny_nnunet(task, run, *flags))
    first = set(cache.glob("*/*_*"))
    other = write_task(tmp_path / "other", make=lambda number: cubes(number + 20))
    cli(*tiny_nnunet(other, run, *flags, "--cache_limit_gb=0"))
    second = set(cache.glob("*/*_*"))
    assert (len(first), len(second), first & second) == (18, 18, set())
