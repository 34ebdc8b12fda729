"""The kinds of model. Each is one folder here, and one line of `FAMILIES`."""

from pkgutil import resolve_name
from typing import Any

import torch

from textmi.errors import TextmiError
from textmi.models.family import ExampleSource, Family, Model, Prompt
from textmi.models.labels import Labelled
from textmi.scorer import Scorer

FAMILIES = {
    "joined": "textmi.models.joined.family:JOINED",
    "lstm": "textmi.models.lstm.family:LSTM",
    "mixture": "textmi.models.mixture:MIXTURE",
    "one_pass": "textmi.models.one_pass.family:ONE_PASS",
    "pretrained": "textmi.models.pretrained.tuning:TUNING",
    "transformer": "textmi.models.transformer.network:TRANSFORMER",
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
    name: str,
    device: torch.device,
    examples: int | ExampleSource | None,
    template: str | None,
    languages: tuple[str, str],
) -> Model:
    from textmi.models.pretrained.prompted import LateBase, PromptedModel
    from textmi.models.pretrained.template import check_template

    template = None if template is None else check_template(template)
    return PromptedModel(LateBase(name, device, languages), examples, template)


def open_prompt(prompt: Prompt, device: torch.device) -> Scorer:
    from textmi.models.pretrained.prompted import scorer_of

    return scorer_of(prompt, device)
