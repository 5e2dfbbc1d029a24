import shutil
import subprocess
import sys

from estimator_harness.run_folder.lock import RunLock

ASK = "import pathlib, sys, estimator_harness.run_folder.lock as lock; print(lock.is_held(pathlib.Path(sys.argv[1])))"


def test_a_lock_that_was_lost_by_copying_the_folder_is_taken_again(tmp_path):
    (run := tmp_path / "run").mkdir()
    lock = RunLock(run)
    lock.acquire()
    shutil.copytree(run, tmp_path / "copy")
    lock.acquire()
    assert subprocess.check_output([sys.executable, "-c", ASK, run], text=True) == "True\n"
    lock.close()
