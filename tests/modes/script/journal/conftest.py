import pytest
from script_project import Project


@pytest.fixture
def project(tmp_path):
    return lambda text, name="project": Project(tmp_path / name, text)


@pytest.fixture
def pair(project):
    """Returns a function of a script that gives a project which has not run, and the outcome of an unbroken run."""

    def make(text, *arguments):
        unbroken = project(text, "unbroken")
        unbroken.launch(*arguments)
        return project(text), unbroken.outcome()

    return make
