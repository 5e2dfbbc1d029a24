"""Which seed a launch gets. The launches are played in this process, and a restart is an exception."""

import os
import shutil
from pathlib import Path

import pytest

from estimator_harness.base.errors import UsageError
from estimator_harness.commands.run_script import interpreter_for
from estimator_harness.modes.script.process import last_launch, restart, seed
from estimator_harness.modes.script.process.options import options_of_this_process
from estimator_harness.modes.script.record.seed import recorded_seed
from estimator_harness.run_folder import history
from estimator_harness.run_folder.history_events import SCRIPT, End, Start


class Restarted(Exception):
    pass


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    Path("train.py").touch()


def launch(words, *folders, killed=False, empties=False, only_read=()):
    """Plays a script that trains in each folder in turn. Returns its seed, its number of restarts and its hash seed."""

    def execve(program, command, variables):
        raise Restarted(variables)

    command, variables = interpreter_for(words.split())
    for restarts in range(3):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(os, "environ", variables)
            patch.setattr(os, "execve", execve)
            patch.setattr(seed, "_seen", seed._Seen())
            patch.setattr(restart, "_start", None)
            options = options_of_this_process()
            restart.remember_start(command)
            try:
                for folder in (Path(name).resolve() for name in folders):
                    if empties:
                        shutil.rmtree(folder, ignore_errors=True)
                    launches = history.read(folder)
                    is_unfinished = bool(launches) and not launches[-1].end
                    seed.settle_seed(options, folder, recorded_seed(folder), is_unfinished=is_unfinished)
                    if folder.name not in only_read:
                        record(folder, len(launches) + 1, command[1:], options.seed, killed)
                return options.seed, restarts, seed.hash_seed()
            except Restarted as error:
                (variables,) = error.args
    pytest.fail("The script restarts for ever.")


def record(folder, number, argv, run_seed, killed):
    folder.mkdir(exist_ok=True)
    start = Start(mode=SCRIPT, first_step=0, flags={}, argv=argv, cwd=str(Path.cwd()), seed=run_seed)
    history.append(folder, number, start)
    if not killed:
        history.append(folder, number, End(ended="finished"))


@pytest.mark.parametrize("words", ["train.py --out=a", "train.py --out a", "train.py a", "train.py"])
def test_a_killed_run_keeps_its_seeds_without_a_restart_and_a_deleted_one_gets_others(words):
    first = launch(words, "a", killed=True)
    assert launch(words, "a") == first == (first[0], 0, first[2])
    shutil.rmtree("a")
    again = launch(words, "a")
    assert (again[0] != first[0], again[1], again[2] != first[2]) == (True, 0, True)


def test_a_wrong_guess_costs_one_restart_and_is_not_made_again(capsys):
    run_seed, _, hashes = launch("train.py", "a")
    assert launch("train.py --evaluate", "a") == (run_seed, 1, hashes)
    assert capsys.readouterr().err == f"Starting the script again, with the seed of the run in {Path.cwd()}/a.\n"
    assert launch("train.py --evaluate", "a") == (run_seed, 0, hashes)


def test_a_moved_folder_is_recognized_but_one_to_start_from_is_not():
    first = launch("train.py --out=a", "a")
    assert launch("train.py --init=a --out=b", "b")[0] != first[0]
    Path("a").rename("c")
    assert launch("train.py --out=c", "c") == first


def test_one_command_gives_each_new_folder_a_new_seed(monkeypatch):
    launches = [launch("train.py", name) for name in ("a", "b", "b", "c")]
    assert [restarts for _, restarts, _ in launches] == [0, 0, 1, 1]
    assert len({run_seed for run_seed, _, _ in launches}) == 3
    with monkeypatch.context() as patch:
        patch.setattr(last_launch.os, "getpid", os.getppid)
        still_running = launch("train.py", "d", killed=True)
    assert launch("train.py", "e")[0] != still_running[0]


def test_a_script_that_empties_its_folder_gets_new_seeds_and_restarts_once_in_all():
    launches = [launch("train.py --out=a", "a", empties=True) for _ in range(4)]
    assert [restarts for _, restarts, _ in launches] == [0, 1, 0, 0]
    assert len({run_seed for run_seed, _, _ in launches}) == 4


def test_only_the_first_folder_with_a_run_restarts_and_none_after_training():
    a, b = launch("train.py 1", "a")[0], launch("train.py 2", "b")[0]
    assert launch("train.py 3", "unused", "a", "b", only_read=("unused", "b"))[:2] == (a, 1)
    run_seed, restarts, _ = launch("train.py 4", "new", "b")
    assert (run_seed != b, restarts) == (True, 0)


def test_a_given_seed_may_not_contradict_an_unfinished_run():
    assert launch("--seed=5 train.py", "a", killed=True)[:2] == (5, 0)
    with pytest.raises(UsageError, match=r"--seed=6 differs from the seed 5 .* add --allow_changes"):
        launch("--seed=6 train.py", "a")
    assert launch("--allow_changes --seed 6 train.py", "a")[:2] == (6, 0)
    assert launch("--seed=7 train.py", "a")[:2] == (7, 0)


def test_the_user_s_hash_seed_survives_a_restart(monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "12")
    run_seed = launch("train.py", "a")[0]
    assert launch("train.py again", "a") == (run_seed, 1, "12")
    monkeypatch.setenv("PYTHONHASHSEED", "random")
    assert launch("train.py again", "a")[2] is None


@pytest.mark.parametrize(
    "variables",
    [
        {"HOROVOD_SIZE": "2", "HOROVOD_RANK": "0"},
        {"TF_CONFIG": '{"cluster": {"chief": ["a"], "worker": ["b"]}, "task": {"type": "chief", "index": 0}}'},
    ],
)
def test_a_rank_never_restarts(monkeypatch, variables):
    launch("train.py", "a")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert launch("train.py again", "a")[1] == 0


def test_odd_arguments_and_an_unusable_cache_do_no_harm(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("train.py").resolve()))
    words = f"train.py --text={'x' * 5000} --empty= ~nobody-here/a ram://a"
    run_seed = launch(words, "a", killed=True)[0]
    assert launch(words, "a")[:2] == (run_seed, 1)
