import os
import shutil

import pytest
from as_a_user import FOUR_EPOCHS, cli, tiny_resnet
from hypothesis import settings
from tiny_data import write_folders, write_shards

from estimator_harness.runtime.environment import prepare_environment

prepare_environment()
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=200)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shards(tmp_path_factory):
    """32 training and 10 validation images in 4 classes."""
    return write_shards(tmp_path_factory.mktemp("shards"))


@pytest.fixture
def folders(tmp_path):
    """The same, as image folders that a test may change."""
    return write_folders(tmp_path / "my images")


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run 1"


@pytest.fixture(scope="session")
def finished(shards, tmp_path_factory):
    """An unbroken run of `FOUR_EPOCHS`, and its output."""
    run = tmp_path_factory.mktemp("finished") / "run"
    return run, cli(*tiny_resnet(shards, run), *FOUR_EPOCHS, "--keep_checkpoint_max=3", "--pwlrb=1,2")


@pytest.fixture
def trained(finished, run):
    """A copy of the finished run, in a folder that the test may change."""
    return shutil.copytree(finished[0], run)
