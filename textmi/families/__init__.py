"""The kinds of model. Each is one folder here, and one line of `FAMILIES`."""

from pkgutil import resolve_name
from typing import Any

import torch

from textmi.errors import TextmiError
from textmi.families.seam import Family, Model

FAMILIES = {
    "lstm": "textmi.families.lstm.family:LSTM",
    "transformer": "textmi.families.transformer.network:TRANSFORMER",
}
"""By name, and imported only when used."""
FIRST_FAMILY = "lstm"
"""That of a config which names none."""


def find_family(name: object) -> Family[Any]:
    if not isinstance(name, str) or name not in FAMILIES:
        raise TextmiError(f"No family is called {name!r}. The families are {', '.join(FAMILIES)}.")
    return resolve_name(FAMILIES[name])


def open_pretrained(name: str, device: torch.device, examples: int) -> Model:
    from textmi.families.pretrained.language_model import LanguageModel
    from textmi.families.pretrained.prompts import PromptedModel

    return PromptedModel(LanguageModel.load(name, device), examples)
