"""The reference pages cover the whole public API, and the manual builds."""

import ast
import dataclasses
import re
import sys

import pytest
from support.command_line import ROOT, command

import estimator_harness

DOCS = ROOT / "docs"


def public_names():
    """Returns the dotted names of the public API. `config_utils` is parsed, since importing it loads TensorFlow."""
    module = ast.parse((ROOT / "estimator_harness" / "config_utils.py").read_text())
    functions = [node.name for node in module.body if isinstance(node, ast.FunctionDef) and node.name[0] != "_"]
    names = [*estimator_harness.__all__, *(f"config_utils.{name}" for name in functions)]
    return sorted(f"estimator_harness.{name}" for name in names)


def test_the_api_reference_lists_each_public_name_once():
    page = (DOCS / "reference" / "api.md").read_text()
    assert sorted(re.findall(r"^::: (\S+)", page, re.MULTILINE)) == public_names()


def test_the_package_is_marked_as_typed():
    assert (ROOT / "estimator_harness" / "py.typed").exists()


def test_each_field_of_a_workload_has_a_row_in_a_table():
    guide = (DOCS / "how-to" / "workloads.md").read_text().partition("## From existing code")[0]
    reference = (DOCS / "reference" / "workload-fields.md").read_text().partition("## Arguments of `flag`")[0]
    rows = re.findall(r"^\| `(\w+)", guide + reference, re.MULTILINE)
    assert sorted(rows) == sorted(field.name for field in dataclasses.fields(estimator_harness.Workload))


@pytest.mark.slow
def test_the_manual_builds_without_tensorflow_and_loads_nothing_from_the_network(tmp_path):
    build = [sys.executable, "-X", "importtime", "-m", "mkdocs", "build", "--strict", f"--site-dir={tmp_path}"]
    assert not re.search(r"\| +tensorflow$", command(*build, cwd=ROOT).stderr, re.MULTILINE)
    api = (tmp_path / "reference" / "api.html").read_text()
    assert [name for name in public_names() if f'id="{name}"' not in api] == []
    for page in tmp_path.rglob("*.html"):
        assert not re.search(r'<(script|link|img)\b[^>]*(src|href)="(https?:)?//', page.read_text()), page
