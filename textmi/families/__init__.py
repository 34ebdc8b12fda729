"""The kinds of model. Each is one folder here, and one line of `FAMILIES`."""

from pkgutil import resolve_name
from typing import Any

import torch

from textmi.errors import TextmiError
from textmi.families.labels import Labelled
from textmi.families.seam import ExampleSource, Family, Model

FAMILIES = {
    "lstm": "textmi.families.lstm.family:LSTM",
    "mixture": "textmi.families.mixture:MIXTURE",
    "pretrained": "textmi.families.pretrained.tuning:TUNING",
    "transformer": "textmi.families.transformer.network:TRANSFORMER",
}
"""By name, and imported only when used."""
FIRST_FAMILY = "lstm"
"""That of a config which names none."""


def find_family(name: object, labels: bool = False) -> Family[Any]:
    if not isinstance(name, str) or name not in FAMILIES:
        raise TextmiError(f"No family is called {name!r}. The families are {', '.join(FAMILIES)}.")
    family = resolve_name(FAMILIES[name])
    return Labelled(family) if labels else family


def open_pretrained(
    name: str, device: torch.device, examples: int | ExampleSource | None, template: str | None
) -> Model:
    from textmi.families.pretrained.base import Base
    from textmi.families.pretrained.prompted import PromptedModel
    from textmi.families.pretrained.template import check_template

    template = None if template is None else check_template(template)
    return PromptedModel(Base.load(name, device), examples, template)
