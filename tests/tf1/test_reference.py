"""What the harness supplies, against the figures that TensorFlow 1.15.5 gave for the same code."""

from pathlib import Path

import pytest
from support.command_line import program

HERE = Path(__file__).parent
FAMILIES = sorted(file.stem for file in (HERE / "cases").glob("*.py"))
LAUNCHES = 4  # Each pays for importing TensorFlow.


@pytest.mark.slow
@pytest.mark.parametrize("families", [",".join(FAMILIES[first::LAUNCHES]) for first in range(LAUNCHES)])
def test_outputs_gradients_and_variables_are_those_of_1_15(families, tmp_path):
    assert program("run", "--tf1", HERE / "figures.py", families, cwd=tmp_path).stdout.endswith("All cases agree\n")


@pytest.mark.slow
def test_each_listed_name_exists_with_its_old_arguments_and_has_a_case():
    assert program("run", "--tf1", HERE / "check_table.py").stdout == "The table has no fault.\n"
