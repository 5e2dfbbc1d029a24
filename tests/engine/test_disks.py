"""Launches on a full disk, on a read-only disk, and on gfile's in-memory file system."""

import errno
import json
import shutil
import subprocess
import sys

import pytest
from support.command_line import (
    FOUR_EPOCHS,
    PROGRAM,
    TESTS,
    TOY,
    cli,
    command,
    differing_weights,
    history,
    rows,
    tiny_resnet,
)

from estimator_harness.base.errors import WriteFailed

UNSHARE = ("unshare", "--map-root-user", "--mount")


@pytest.fixture(scope="module")
def with_mounts():
    if not shutil.which("unshare") or subprocess.run([*UNSHARE, "mount", "-t", "tmpfs", "-", TESTS]).returncode:
        pytest.skip("this machine does not let a test mount a file system of its own")
    return lambda script, *words, **options: command(*UNSHARE, "sh", "-c", script, "-", *words, **options)


@pytest.mark.slow
def test_a_full_disk_is_named_and_the_run_goes_on_once_there_is_room(with_mounts, finished, shards, run, tmp_path):
    (tmp_path / "small").mkdir()
    script = 'mount -t tmpfs -o size=3m - small && "$@"; status=$?; cp -r small/run "run 1"; exit $status'
    words = [PROGRAM, *tiny_resnet(shards, "small/run"), *FOUR_EPOCHS]
    done = with_mounts(script, *words, cwd=tmp_path, status=1)
    assert "Error: The disk that holds small/run is full" in done.stderr
    assert "Traceback" not in done.stderr
    assert not list(run.rglob(".unfinished-*"))
    assert history(run, "end")[0]["ended"] == "failed"
    resumed = cli(*tiny_resnet(shards, run), *FOUR_EPOCHS).stderr
    assert "Resuming from step" in resumed
    assert "damaged" not in resumed
    assert not differing_weights(run, finished[0])
    assert rows(run, "eval") == rows(finished[0], "eval")


@pytest.mark.slow
def test_a_full_disk_under_stdout_is_named_too(shards, run):
    done = command("sh", "-c", '"$@" >/dev/full', "-", PROGRAM, *tiny_resnet(shards, run), "--mts=1", status=1)
    assert done.stderr.splitlines()[-1].startswith("Error: The disk that holds the workload's log is full")


@pytest.mark.slow
def test_a_read_only_folder_is_named_and_can_still_be_evaluated(with_mounts, toy_run):
    (toy_run / "metrics.jsonl").unlink()
    script = 'mount --bind -o ro "$1" "$1" && shift && "$@"'
    words = [toy_run, PROGRAM, TOY, f"--model_dir={toy_run}"]
    assert "is read-only" in with_mounts(script, *words, "--epochs=5", status=2).stderr
    done = with_mounts(script, *words, "--eval_only")
    assert json.loads(done.stdout)["step"] == 10
    assert f"The result is not recorded. {toy_run} is read-only" in done.stderr


@pytest.mark.parametrize(
    ("number", "text", "words"),
    [(errno.EDQUOT, "Disk quota exceeded", "is full"), (errno.EACCES, "Permission denied", "is read-only")],
)
def test_quotas_and_permissions_are_named_too(number, text, words):
    assert words in str(WriteFailed("run", OSError(number, text)))


IN_MEMORY = """
import json, pathlib, sys
from estimator_harness import main
from estimator_harness.hardware.environment import prepare_environment

prepare_environment()
from tensorflow.io import gfile

shards, folders, out, words = sys.argv[1], sys.argv[2], sys.argv[3], sys.argv[4:]
for root, name in ((shards, "shards"), (folders, "folders")):
    for path in pathlib.Path(root).rglob("*"):
        if path.is_file():
            target = f"ram://{name}/{path.relative_to(root)}"
            gfile.makedirs(target.rpartition("/")[0])
            gfile.copy(str(path), target)
assert main([*words, "--max_train_steps=24"]) == 0
with gfile.GFile("ram://runs/a/model.ckpt-24.index", "ab") as index:
    index.write(b"damage")
assert main([*words, "--max_train_steps=", "--keep_checkpoint_max=2", "--export_dir=ram://exports"]) == 0
with gfile.GFile("ram://names.txt", "w") as names:
    names.write("ant\\nbee\\ncat\\ndog\\n")
other_data = ["--data_dir=ram://folders", "--label_file=ram://names.txt"]
assert main(["resnet", "--model_dir=ram://runs/a", *other_data, "--eval_only"]) == 0
assert main(["audit", "list", "ram://runs"]) == 0
assert gfile.glob("ram://exports/channels_last/binary_input/*/model_performance.txt")
for path in filter(lambda path: not gfile.isdir(path), gfile.glob("ram://runs/a/*")):
    gfile.copy(path, f"{out}/{path.rpartition('/')[2]}")
"""


@pytest.mark.slow
def test_a_run_and_its_data_may_live_on_any_gfile_file_system(finished, shards, folders, run, tmp_path):
    run.mkdir()
    (work := tmp_path / "work").mkdir()
    words = [*tiny_resnet("ram://shards", "ram://runs/a"), *FOUR_EPOCHS, "--hooks="]
    done = command(sys.executable, "-c", IN_MEMORY, shards, folders, run, *words, cwd=work)
    assert "Resuming from step 16 of 32 in ram://runs/a" in done.stderr
    assert not differing_weights(run, finished[0])
    assert rows(run, "eval") == rows(finished[0], "eval")
    assert history(run)[0]["data"] == history(finished[0])[0]["data"]
    evaluated, _, listed = done.stdout.splitlines()
    assert json.loads(evaluated) == pytest.approx(rows(run, "eval")[-1], abs=1e-5)
    assert listed.split()[:3] == ["ram://runs/a", "resnet", "finished"]
    assert not list(work.iterdir())
