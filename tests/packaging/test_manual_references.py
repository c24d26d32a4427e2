"""Every link, anchor, path and name in the manual points at something that exists."""

import re

import pytest

from tests.support.processes import CHECKOUT

MANUAL = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]
# A path from the top of the repository, and perhaps a name that the file defines: `relay/ordered_relay.py::Relay`.
SOURCE_PATH = r"`((?:scheduler|relay|streams|schemas|migrations|tests|\.ci)/[\w./-]*)(?:::(\w+))?`"


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def links(page):
    """Return the file and the anchor of each relative link."""
    found = re.findall(r"\]\(([^):#]*)#?([^):]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page):
    """Return the anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def defines(file, name):
    return re.search(rf"^\s*(?:(?:async def|def|class) {name}\b|{name}(?::| =))", file.read_text(), re.MULTILINE)


@pytest.mark.parametrize("page", [*MANUAL, CHECKOUT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading_that_exist(page):
    assert [file for file, _ in links(page) if not file.exists()] == []
    assert [(file.name, anchor) for file, anchor in links(page) if anchor and anchor not in anchors(file)] == []


def test_the_readme_links_to_every_page():
    readme, *pages = MANUAL
    assert set(pages) - {file for file, _ in links(readme)} == set()


def test_every_source_path_and_name_in_the_manual_exists():
    named = [found for page in MANUAL for found in re.findall(SOURCE_PATH, prose(page))]
    assert len(named) > 40
    assert [path for path, _ in named if not (CHECKOUT / path).exists()] == []
    assert [(path, name) for path, name in named if name and not defines(CHECKOUT / path, name)] == []
