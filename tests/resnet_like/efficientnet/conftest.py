import shutil

import pytest
from support.command_line import cli, made_once
from support.tiny_data import write_shards
from support.tiny_efficientnet import LEARNING, tiny_efficientnet


@pytest.fixture(scope="session")
def numbered(tmp_path_factory):
    """Provides the tiny shards with labels from 1, as NVIDIA's trainer expects."""
    return made_once(tmp_path_factory, "numbered", lambda folder: write_shards(folder, first_label=1))


@pytest.fixture(scope="session")
def learned(numbered, tmp_path_factory):
    """Provides a run with the flags in `LEARNING`, and its output."""
    return made_once(
        tmp_path_factory,
        "learned",
        lambda folder: (folder / "run", cli(*tiny_efficientnet(numbered, folder / "run", *LEARNING))),
    )


@pytest.fixture
def learned_run(learned, run):
    """Provides a copy of the `learned` run, in a folder that the test may change."""
    return shutil.copytree(learned[0], run)
