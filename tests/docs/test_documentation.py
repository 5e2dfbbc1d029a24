import re
import sys

import pytest
from support.command_line import ROOT, command

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_flag_reference_is_that_of_the_definitions():
    made = command(sys.executable, "-m", "estimator_harness.cli.flag_reference").stdout
    assert "| `--batch_size`, `-bs` | `32` | fixed |" in made
    assert (ROOT / "docs" / "reference" / "flags.md").read_text() == made, (
        "Run the command at its top."
    )


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"
