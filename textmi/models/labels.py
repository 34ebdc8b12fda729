"""Any family over a closed set of targets: it scores every label, and those are normalised."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic

import numpy as np
import torch
from pydantic import TypeAdapter

from textmi.data.corpus import Corpus
from textmi.errors import Notice, TextmiError, option
from textmi.io.files import write_json
from textmi.io.rows import CHUNK_ROWS
from textmi.models.family import LABELS, Family, Fitted, ItsConfig, Plan, read_label_counts
from textmi.scorer import (
    CONDITIONAL,
    MARGINAL,
    UNSEEN_LABEL,
    Example,
    Scorer,
    ScorerInfo,
    TokenBits,
)
from textmi.training.temperature import Floats, fit_sharpness, sharpened

MAX_LABELS = 1000
STRAY_SHARE = 0.05
TEMPERATURE_PAIRS = 5000
_SHARPNESS = "sharpness.json"


@dataclass(frozen=True)
class LabelScorer:
    inner: Scorer
    counts: Mapping[str, int]
    """In the training split."""
    sharpness: Mapping[str, float]
    """By role. At 0, which q(X) has unless it reads Z, it gives the labels' frequencies."""

    @property
    def info(self) -> ScorerInfo:
        own = self.inner.info
        signature = f"{own.signature}|labels:{len(self.counts)}"
        return ScorerInfo(
            signature, math.log2(len(self.counts)), labels=(*self.counts,), may_round=own.may_round
        )

    @property
    def log_shares(self) -> Floats:
        return np.log(np.array([*self.counts.values()]) / sum(self.counts.values()))

    def token_bits(self, examples: Sequence[Example]) -> list[TokenBits | None]:
        labels, log_shares = [*self.counts], self.log_shares
        results: list[TokenBits | None] = []
        for example, scores in zip(examples, self.scores(examples), strict=True):
            if example.target not in self.counts or scores is None:
                results.append(None if example.target in self.counts else UNSEEN_LABEL)
                continue
            alone, informed = (
                -sharpened(row[None], log_shares, self.sharpness[role])[0] / math.log(2)
                for role, row in zip((MARGINAL, CONDITIONAL), scores, strict=True)
            )
            own = labels.index(example.target)
            results.append(
                TokenBits(
                    np.array([alone[own], 0]),  # once the label is known, its end is certain
                    np.array([informed[own], 0]),
                    np.full(2, len(example.target)),
                    predicted=labels[informed.argmin()],
                )
            )
        return results

    def scores(self, examples: Sequence[Example]) -> Iterator[Floats | None]:
        """For each example, (2, K): each role's ln q of each label. None if it is too long."""
        count = len(self.counts)
        stride = max(1, CHUNK_ROWS // count)
        for start in range(0, len(examples), stride):
            part = examples[start : start + stride]
            found = self.inner.token_bits([e._replace(target=t) for e in part for t in self.counts])
            for first in range(0, len(found), count):
                totals = [bits.total_bits for bits in found[first : first + count] if bits]
                yield -math.log(2) * np.array(totals).T if len(totals) == count else None


class Labelled(Generic[ItsConfig]):
    def __init__(self, inner: Family[ItsConfig]) -> None:
        self._inner, self.config_type = inner, inner.config_type
        self._inner_normalises = getattr(inner, "normalises_labels", False)

    def fit(self, plan: Plan[ItsConfig], folder: Path) -> Fitted:
        counts = count_labels(plan.splits["test" if plan.one_pass else "train"])
        write_json(folder / LABELS, counts)
        splits = {name: _known(corpus, counts) for name, corpus in plan.splits.items()}
        fitted = self._inner.fit(replace(plan, splits=splits), folder)
        if self._inner_normalises:
            return replace(fitted, files=[*fitted.files, folder / LABELS])
        scorer = LabelScorer(self._inner.load(folder, plan.config, plan.device), counts, {})
        write_json(folder / _SHARPNESS, _fit_roles(scorer, splits["valid"], plan))
        description = (
            f"{fitted.description}, normalised over {len(counts)} labels at a fitted temperature"
            + " (but q(X) was the labels' frequencies)" * (not plan.has_given)
        )
        files = [*fitted.files, folder / LABELS, folder / _SHARPNESS]
        return replace(fitted, files=files, description=description, valid_bits_per_character=None)

    def load(self, folder: Path, config: ItsConfig, device: torch.device) -> Scorer:
        if self._inner_normalises:
            return self._inner.load(folder, config, device)
        sharpness = TypeAdapter(dict[str, float]).validate_json((folder / _SHARPNESS).read_bytes())
        inner = self._inner.load(folder, config, device)
        return LabelScorer(inner, read_label_counts(folder), sharpness)


def count_labels(corpus: Corpus) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for example in corpus.examples():
        counts[example.target] += 1
        if len(counts) > MAX_LABELS:
            break
    if not 2 <= len(counts) <= MAX_LABELS:
        found = "only one value" if len(counts) <= MAX_LABELS else f"over {MAX_LABELS:,} values"
        raise TextmiError(
            f"The targets of {corpus.name} have {found}, so they are no labels. Check "
            f"{option('target_column')}, or drop {option('labels', True)}."
        )
    return dict(sorted(counts.items()))


def about_stray_labels(counts: Mapping[str, int]) -> list[Notice]:
    """Name the labels that occur once, unless that is usual among them."""
    strays = [label for label, count in counts.items() if count == 1]
    if not strays or len(strays) > STRAY_SHARE * sum(counts.values()):
        return []
    shown = ", ".join(repr(label[:40]) for label in strays[:5])
    more = f" and {len(strays) - 5} more" if len(strays) > 5 else ""
    message = (
        f"Labels that occur only once are counted as labels of their own: {shown}{more}. Mend any "
        "that are misspelt."
    )
    return [Notice("stray_labels", message)]


def _known(corpus: Corpus, labels: Mapping[str, int]) -> Corpus:
    unseen = np.fromiter((target not in labels for target in corpus.column("target")), bool)
    if unseen[corpus.profile.usable].all():
        raise TextmiError(
            f"None of the labels of {corpus.name} is in the training split, whose labels are "
            f"{', '.join(map(repr, [*labels][:20]))}. Spell them alike in every split."
        )
    return corpus.with_skips(unseen, "unseen_label")


def _fit_roles(scorer: LabelScorer, valid: Corpus, plan: Plan[Any]) -> dict[str, float]:
    examples = [*valid.sample(TEMPERATURE_PAIRS).examples()]
    found = zip(examples, scorer.scores(examples), strict=True)
    rows = [([*scorer.counts].index(e.target), scores) for e, scores in found if scores is not None]
    answers, scores = (np.array(part) for part in zip(*rows, strict=True))
    alone, informed = (fit_sharpness(scores[:, n], scorer.log_shares, answers) for n in (0, 1))
    return {MARGINAL: alone * plan.has_given, CONDITIONAL: informed}
