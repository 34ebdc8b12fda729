"""Tables for a paper, plots, and HTML pages."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from textmi.io.files import write_bytes
from textmi.runs.outputs import PAGE_MARK

BLUE, ORANGE, GREY = "#1f6fb2", "#c8571b", "#5b6470"
_TEMPLATES = Environment(
    loader=PackageLoader("textmi.report", "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_page(path: Path, template: str, **values: Any) -> None:
    """Every value is escaped, so users' text stays text."""
    page = _TEMPLATES.get_template(template).render(mark=PAGE_MARK, **values)
    write_bytes(path, page.encode(errors="replace"))
