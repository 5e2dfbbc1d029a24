import os
import shutil

import pytest
from hypothesis import settings
from support.command_line import FOUR_EPOCHS, made_once, program, tiny_resnet, toy
from support.tiny_data import write_folders, write_shards
from support.tiny_volumes import LEARNING, tiny_nnunet, write_task

from estimator_harness.hardware.environment import prepare_environment

prepare_environment()
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=200)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shards(tmp_path_factory):
    """TFRecord shards of 32 training and 10 validation images in 4 classes."""
    return made_once(tmp_path_factory, "shards", write_shards)


@pytest.fixture
def folders(tmp_path):
    """Image folders of 32 training and 10 validation images in 4 classes, which a test may change."""
    return write_folders(tmp_path / "my images")


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run 1"


@pytest.fixture(scope="session")
def finished(shards, tmp_path_factory):
    """An unbroken run of `FOUR_EPOCHS`, and its output."""
    flags = [*FOUR_EPOCHS, "--keep_checkpoint_max=3", "--pwlrb=1,2"]
    return made_once(
        tmp_path_factory, "finished", lambda f: (f / "run", program(*tiny_resnet(shards, f / "run"), *flags))
    )


@pytest.fixture
def trained(finished, run):
    """A copy of the finished run, in a folder that the test may change."""
    return shutil.copytree(finished[0], run)


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory):
    """A run of the toy workload with seed 0. It evaluates and saves at steps 2, 5, 7 and 10."""
    run = tmp_path_factory.mktemp("toy") / "run"
    toy(run, "--seed=0")
    return run


@pytest.fixture
def toy_run(unbroken, run):
    """A copy of the `unbroken` run, in a folder that the test may change."""
    return shutil.copytree(unbroken, run)


@pytest.fixture(scope="session")
def task(tmp_path_factory):
    """A raw Decathlon folder of six cases, and two test images."""
    return made_once(tmp_path_factory, "raw", lambda folder: write_task(folder / "Task11_Cubes", tests=2))


@pytest.fixture(scope="session")
def segmenter(task, tmp_path_factory):
    """A run of nnunet that has learned the raw `task`, and its output."""
    return made_once(
        tmp_path_factory, "nnunet", lambda f: (f / "run", program(*tiny_nnunet(task, f / "run"), *LEARNING))
    )


@pytest.fixture
def segmenter_run(segmenter, run):
    """A copy of the `segmenter` run, in a folder that the test may change."""
    return shutil.copytree(segmenter[0], run)
