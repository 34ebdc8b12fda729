"""The docs' figures, made from the results file.

A page marks the place of each as `<!--NAME-->...<!--/-->`.
"""

import re
from collections.abc import Callable
from pathlib import Path

from benchmarks.catalogue import CATALOGUE
from benchmarks.common import ROOT
from benchmarks.results import Results
from benchmarks.tables import corpora, filtering, gpu, speed, truth
from benchmarks.tables.markdown import hardware

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FIGURES: dict[str, Callable[[Results], str]] = {
    "hardware": hardware,
    **corpora.FIGURES,
    **filtering.FIGURES,
    **gpu.FIGURES,
    **speed.FIGURES,
    **truth.FIGURES,
}
PLACE = re.compile(r"<!--([a-z0-9-]+)-->.*?<!--/-->", re.DOTALL)


def filled(page: Path, results: Results) -> str:
    """Give the page's text with those results. A figure whose result is missing stays as it is."""

    def fill(place: re.Match[str]) -> str:
        make = FIGURES[place[1]]
        try:
            text = make(results)
        except KeyError as error:
            if error.args[0] in CATALOGUE.keys() - results.keys():
                return place[0]
            raise
        edge = "\n\n" if "\n" in text else ""
        return f"<!--{place[1]}-->{edge}{text}{edge}<!--/-->"

    return PLACE.sub(fill, page.read_text(encoding="utf-8"))
