"""A prompted model, and where its examples come from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from textmi.combine.ranks import across_ranks
from textmi.corpus.links import FEW_PARTNERS, text_key
from textmi.corpus.rows import Corpus, example_hash
from textmi.corpus.splitting import shuffle_keys
from textmi.corpus.survey import survey
from textmi.corpus.views import subset, with_skips
from textmi.errors import TextmiError, option
from textmi.families.pretrained.base import Base
from textmi.families.pretrained.prompts import PromptedScorer
from textmi.families.seam import MAX_EXAMPLES, ExampleSource, Model
from textmi.seam import Example, Scorer

USUAL_EXAMPLES = 8
CANDIDATES_AN_EXAMPLE = 10


@dataclass(frozen=True)
class PromptedModel:
    base: Base
    examples: int | ExampleSource | None = None
    """How many to draw from the corpus, or the user's own."""
    template: str | None = None
    shared: tuple[Example, ...] | None = None
    """Those drawn for both sides of a comparison."""
    is_control: bool = False

    @property
    def name(self) -> str:
        return f"hf:{self.base.name}"

    @property
    def files(self) -> list[Path]:
        own = self.examples.paths if isinstance(self.examples, ExampleSource) else ()
        return [*Path(self.base.name).glob("*"), *own]

    def scorer_for(self, corpus: Corpus) -> tuple[Scorer, Corpus]:
        examples = self._examples_for(corpus)
        scorer = PromptedScorer(self.base, examples, self.template)
        hashes = np.array([*map(example_hash, examples)], np.uint64)
        shown = np.isin(survey(corpus).pair_hashes, hashes)
        if self.shared:
            shown |= _shares_a_text(corpus, examples)
        return across_ranks(scorer), with_skips(corpus, shown & survey(corpus).usable, "example")

    def for_control(self) -> Model:
        return replace(self, is_control=True)

    def beside(self, other: Model, corpora: Sequence[Corpus]) -> tuple[Model, Model]:
        """The corpora take turns to give an example, so that neither is favoured."""
        count = self._count
        if not (count and isinstance(other, PromptedModel) and other._count == count):
            return self, other
        drawn = [_draw(corpus, count, [self.base, other.base]) for corpus in corpora]
        shared: dict[Example, None] = {}
        for turn in range(count):
            shared[next(e for e in drawn[turn % len(drawn)] if e not in shared)] = None
        return replace(self, shared=(*shared,)), replace(other, shared=(*shared,))

    @property
    def _count(self) -> int:
        """To draw."""
        if self.examples is None:
            return USUAL_EXAMPLES if self.base.kind == "causal" else 0
        return self.examples if isinstance(self.examples, int) else 0

    def _examples_for(self, corpus: Corpus) -> Sequence[Example]:
        if not isinstance(self.examples, ExampleSource):
            return self.shared or _draw(corpus, self._count, [self.base])
        given = self.examples.open(corpus.options)
        fixed = [*islice((row.example for row in given if not row.skipped), MAX_EXAMPLES + 1)]
        if not 0 < len(fixed) <= MAX_EXAMPLES:
            raise TextmiError(f"{given.name} must hold from 1 to {MAX_EXAMPLES:,} examples.")
        if (fixed[0].given is None) != (survey(corpus).given is None):
            raise TextmiError(f"Give {option('examples')} a third text if the corpus has one.")
        if self.is_control:
            return [e._replace(source=fixed[place - 1].source) for place, e in enumerate(fixed)]
        return fixed


def _draw(corpus: Corpus, count: int, readers: Sequence[Base]) -> list[Example]:
    """A fixed random choice of the corpus's pairs."""
    if not count:
        return []
    facts = survey(corpus)
    distinct = np.unique(facts.pair_hashes[facts.usable])
    if len(distinct) <= count:
        raise TextmiError(
            f"{corpus.name} has {len(distinct)} distinct pairs, which {count} examples would "
            f"use up. Lower {option('examples')}, or give them in a file."
        )
    candidates = distinct[shuffle_keys(distinct, 0).argsort()[: CANDIDATES_AN_EXAMPLE * count]]
    rows = subset(corpus, np.isin(facts.pair_hashes, candidates))
    by_hash = {example_hash(row.example): row.example for row in rows}

    def crowds_a_context(example: Example) -> bool:
        text = "\n".join(filter(None, example))
        return any(
            len(base.tokeniser(text, add_special_tokens=False, verbose=False).input_ids)
            > base.max_tokens / (count + 2)
            for base in readers
        )

    return sorted((by_hash[key] for key in candidates.tolist()), key=crowds_a_context)[:count]


def _shares_a_text(corpus: Corpus, examples: Sequence[Example]) -> NDArray[np.bool_]:
    """The rows that an example from the other corpus gives away. A label gives none away."""
    facts = survey(corpus)
    marked = np.zeros(len(facts), bool)
    for side in ("source", "target"):
        for example in examples:
            same = facts.text_keys[side] == np.uint64(text_key(getattr(example, side)))
            marked |= same & (same.sum() <= FEW_PARTNERS)
    return marked
