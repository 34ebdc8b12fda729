"""Counts and heads as the arrays of a safetensors file."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from safetensors.torch import load_file

from textmi.models.counts.aligner import Aligner
from textmi.models.counts.head import Head
from textmi.models.counts.model import Counts, TextCounts
from textmi.models.counts.ngrams import Ngrams
from textmi.models.counts.successors import Successors
from textmi.models.counts.triggers import Triggers
from textmi.scorer import ROLES
from textmi.training.tensors import Weights, prefixed, save_tensors, under

Arrays = TypeVar("Arrays", Aligner, Successors)


def save_counts(path: Path, counts: Counts, heads: Mapping[str, Head]) -> None:
    tensors = _flattened(counts, "")
    for role, head in heads.items():
        tensors |= prefixed(f"heads/{role}/", head.state_dict())
    save_tensors(path, tensors)


def load_counts(path: Path) -> tuple[Counts, dict[str, Head]]:
    stored = load_file(path)
    spellings, given = under("spellings/", stored), under("given/", stored)
    counts = Counts(
        _ngrams(under("ngrams/", stored)),
        _arrays(Successors, under("places/", stored)),
        _ngrams(spellings) if spellings else None,
        _text_counts(under("source/", stored)),
        _text_counts(given) if given else None,
    )
    return counts, {role: _head(under(f"heads/{role}/", stored)) for role in ROLES}


def _flattened(value: Any, name: str) -> Weights:
    """Name each array within nested dataclasses and lists by its path."""
    if value is None:
        return {}
    if isinstance(value, np.ndarray):
        is_small = value.dtype == np.int64 and np.array_equal(value, value.astype(np.int32))
        return {name.rstrip("/"): torch.tensor(value, dtype=torch.int32 if is_small else None)}
    if isinstance(value, list):
        parts = {str(place): part for place, part in enumerate(value)}
    else:
        parts = {field.name: getattr(value, field.name) for field in fields(value)}
    tensors: Weights = {}
    for key, part in parts.items():
        tensors |= _flattened(part, f"{name}{key}/")
    return tensors


def _arrays(kind: type[Arrays], stored: Weights) -> Arrays:
    widened = {name: t if t.is_floating_point() else t.long() for name, t in stored.items()}
    return kind(**{name: tensor.numpy() for name, tensor in widened.items()})


def _tables(stored: Weights) -> list[Successors]:
    count = sum(name.endswith("/contexts") for name in stored)
    return [_arrays(Successors, under(f"tables/{place}/", stored)) for place in range(count)]


def _ngrams(stored: Weights) -> Ngrams:
    return Ngrams(_tables(stored), stored["smoothings"].numpy())


def _text_counts(stored: Weights) -> TextCounts:
    aligner = _arrays(Aligner, under("aligner/", stored))
    return TextCounts(aligner, Triggers(_tables(under("triggers/", stored))))


def _head(stored: Weights) -> Head:
    head = Head(len(stored["from_choice.means"]), len(stored["from_step.means"]))
    head.load_state_dict(stored)
    return head.requires_grad_(False)
