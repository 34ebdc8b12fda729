"""How many bits does one text tell you about another?

The names in `__all__` are the public API. Everything in the submodules may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from textmi.errors import TextmiError
from textmi.version import __version__

if TYPE_CHECKING:
    from textmi.api import Estimate, Run, Sanity, Scores, load, sanity, train

__all__ = [
    "Estimate",
    "Run",
    "Sanity",
    "Scores",
    "TextmiError",
    "__version__",
    "load",
    "sanity",
    "train",
]


def __getattr__(name: str) -> Any:
    """The API brings in torch, which `textmi --help` should not wait for."""
    if name in __all__:
        return getattr(import_module("textmi.api"), name)
    raise AttributeError(f"module 'textmi' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
