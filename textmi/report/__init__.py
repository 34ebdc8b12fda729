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


def render(template: str, **values: Any) -> str:
    """Every value is escaped, so users' text stays text."""
    return _TEMPLATES.get_template(template).render(**values)


def write_page(path: Path, template: str, **values: Any) -> None:
    write_bytes(path, render(template, mark=PAGE_MARK, **values).encode(errors="replace"))
