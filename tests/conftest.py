import os

import pytest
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
