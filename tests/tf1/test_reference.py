"""What the harness supplies, against the figures that TensorFlow 1.15.5 gave for the same code."""

from pathlib import Path

import pytest
from as_a_user import program

HERE = Path(__file__).parent


@pytest.mark.parametrize("family", sorted(file.stem for file in (HERE / "cases").glob("*.py")))
def test_outputs_gradients_and_variables_are_those_of_1_15(family, tmp_path):
    assert program("run", "--tf1", HERE / "figures.py", family, cwd=tmp_path).stdout.endswith("cases agree\n")


def test_each_listed_name_exists_with_its_old_arguments_and_has_a_case():
    assert program("run", "--tf1", HERE / "check_table.py").stdout == "The table has no fault.\n"
