"""How many bits does one text tell you about another?

The names in `__all__` are the public API. Everything in the submodules may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from textmi.errors import TextmiError
from textmi.version import __version__

if TYPE_CHECKING:
    from textmi.api import (
        Comparison,
        Demo,
        Estimate,
        Filter,
        Filtered,
        Gaussians,
        Model,
        Outline,
        Pretrained,
        Report,
        Run,
        Sanity,
        Scores,
        Shard,
        Table,
        Translated,
        batch_scorer,
        compare,
        demo,
        filter_pairs,
        gaussian,
        load,
        sanity,
        table,
        train,
    )

__all__ = [
    "Comparison",
    "Demo",
    "Estimate",
    "Filter",
    "Filtered",
    "Gaussians",
    "Model",
    "Outline",
    "Pretrained",
    "Report",
    "Run",
    "Sanity",
    "Scores",
    "Shard",
    "Table",
    "TextmiError",
    "Translated",
    "__version__",
    "batch_scorer",
    "compare",
    "demo",
    "filter_pairs",
    "gaussian",
    "load",
    "sanity",
    "table",
    "train",
]


def __getattr__(name: str) -> Any:
    """The API brings in torch, which `textmi --help` should not wait for."""
    if name in __all__:
        return getattr(import_module("textmi.api"), name)
    raise AttributeError(f"module 'textmi' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
