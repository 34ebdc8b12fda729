"""The docs' figures are those of the results file, and their links lead somewhere."""

import json
import re
import sys

import pytest

from benchmarks import __main__ as command
from benchmarks import results, tables
from benchmarks.catalogue import CATALOGUE, Measurement
from benchmarks.common import ROOT

STORED = results.read(results.RESULTS)
each_page = pytest.mark.parametrize("page", tables.PAGES, ids=lambda page: page.name)


def text_of(page):
    return page.read_text(encoding="utf-8")


def test_every_measurement_is_stored_with_its_command_and_a_clean_commit():
    assert results.missing(STORED) == [] and STORED.keys() == CATALOGUE.keys()
    assert all(re.fullmatch("[0-9a-f]{7,}", result["commit"]) for result in STORED.values())


@each_page
def test_a_page_has_the_stored_figures(page):
    assert tables.filled(page, STORED) == text_of(page), "Run `python -m benchmarks`."


def test_every_figure_has_a_place():
    placed = {name for page in tables.PAGES for name in tables.PLACE.findall(text_of(page))}
    assert placed == tables.FIGURES.keys()


def test_a_changed_result_changes_its_page():
    changed = json.loads(json.dumps(STORED))
    changed["reuters-lstm"]["rows"][0]["mi_bits"] = -1234.5
    assert "| −1,234.50 |" in tables.filled(ROOT / "README.md", changed)


def test_the_command_goes_on_where_it_was_stopped(monkeypatch, tmp_path):
    measured = []

    def measure(measurement, _):
        measured.append(measurement.arguments)
        if len(measured) == 2:
            raise KeyboardInterrupt
        return {"command": measurement.command}

    for module in (command, results):
        monkeypatch.setattr(module, "CATALOGUE", {name: Measurement(name) for name in "abc"})
    monkeypatch.setattr(results, "measure", measure)
    monkeypatch.setattr(sys, "argv", ["benchmarks", f"--results={tmp_path / 'results.json'}"])
    with pytest.raises(KeyboardInterrupt):
        command.main()
    command.main()
    assert measured == ["a", "b", "b", "c"]
    sys.argv += ["a", "--again"]
    command.main()
    assert measured[4:] == ["a"] and list(results.read(tmp_path / "results.json")) == [*"abc"]


@pytest.mark.parametrize("page", [*tables.PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", text_of(target).lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
