"""Fair prompts: both roles see the same earlier targets, and score the very same tokens.

With an empty context for q(X), any source at all would reveal the corpus's style, and count as
information about the target.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from weakref import WeakValueDictionary

import numpy as np
import torch
from numpy.typing import NDArray

from textmi.data.corpus import Corpus
from textmi.data.groups import FEW_ROWS, text_key
from textmi.data.splitting import shuffle_keys
from textmi.errors import Notice, TextmiError, option
from textmi.io.rows import example_hash, text_hash
from textmi.models.family import MAX_EXAMPLES, ExampleSource, Model, Prompt
from textmi.models.pretrained.base import Base, Languages, find_revision
from textmi.models.pretrained.framing import CausalFraming, EncoderDecoderFraming
from textmi.models.pretrained.prefix import AfterExamples
from textmi.models.pretrained.reading import Costs, TargetCosts, both_roles
from textmi.models.pretrained.template import BARE, LABELLED
from textmi.progress import progress_bar
from textmi.scorer import BF16_MARK, Example, Scorer, ScorerInfo, TokenBits
from textmi.training.devices import has_bf16
from textmi.training.ranks import DistributedScorer

FRAMED_AT_ONCE = 512  # each frame holds the examples' tokens too
_WEAK_MARGINAL = Notice(
    "weak_marginal",
    "An encoder-decoder model was never taught to write without an input, so H(X) and the "
    "estimate are too high. H(X|Y) holds. For a fair q(X), fine-tune: train --config hf:NAME.",
)


class PromptedScorer:
    def __init__(
        self,
        base: Base,
        examples: Sequence[Example],
        template: str | None = None,
        may_round: bool = False,
    ) -> None:
        is_causal = base.kind == "causal"
        kind = CausalFraming if is_causal else EncoderDecoderFraming
        usual = LABELLED if is_causal or examples else BARE
        self._base, self._framing = base, kind(base, template or usual, examples)
        model = TargetCosts(base, may_round=may_round)
        self._roles: list[Costs] = [model.bits] * 2
        if examples:
            empty = self._framing.frame(Example("", "a"))
            if len(empty.informed) >= base.max_tokens:
                raise TextmiError(
                    f"{len(examples)} examples take {len(empty.informed):,} tokens, and "
                    f"hf:{base.name} reads {base.max_tokens:,}. Give fewer {option('examples')}."
                )
            if is_causal:
                self._roles = [
                    AfterExamples(model, ids).bits for ids in (empty.alone, empty.informed)
                ]
        mark = text_hash(*(text for pair in examples for text in pair if text is not None)) % 2**32
        parts = [base.signature, f"examples:{len(examples)}-{mark:08x}"]
        parts += [f"template:{text_hash(template) % 2**32:08x}"] if template else []
        if model.info.may_round:
            parts.append(BF16_MARK)
        self.info = ScorerInfo(
            "|".join(parts),
            notices=model.info.notices if is_causal else (_WEAK_MARGINAL,),
            example_hashes=frozenset(map(example_hash, examples)),
        )

    def token_bits(self, examples: Sequence[Example]) -> list[TokenBits | None]:
        found: list[TokenBits | None] = []
        for start in progress_bar("reading", "batches", range(0, len(examples), FRAMED_AT_ONCE)):
            frames = [*map(self._framing.frame, examples[start : start + FRAMED_AT_ONCE])]
            found += both_roles(self._base, frames, self._base.max_tokens, *self._roles)
        return found


_OPEN: WeakValueDictionary[object, Base] = WeakValueDictionary()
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
    fp32: bool = False

    @property
    def name(self) -> str:
        return f"hf:{self.base.name}"

    @property
    def files(self) -> list[Path]:
        own = self.examples.paths if isinstance(self.examples, ExampleSource) else ()
        return [*Path(self.base.name).glob("*"), *own]

    @property
    def draws_examples(self) -> bool:
        return self._count > 0

    def prompt_for(self, corpus: Corpus) -> Prompt:
        base = self.base
        name = str(Path(base.name).resolve()) if Path(base.name).is_dir() else base.name
        examples = self._examples_for(corpus)
        may_round = not self.fp32 and has_bf16(base.network.device)
        return Prompt(name, base.revision, base.languages, examples, self.template, may_round)

    def in_fp32(self) -> Model:
        return replace(self, fp32=True)

    def scorer_for(self, corpus: Corpus) -> tuple[Scorer, Corpus]:
        prompt = self.prompt_for(corpus)
        scorer = scorer_of(prompt, self.base.network.device, self.base)
        shown = np.isin(
            corpus.profile.pair_hashes, np.array([*scorer.info.example_hashes], np.uint64)
        )
        if self.shared:
            shown |= _shares_a_text(corpus, prompt.examples)
        return scorer, corpus.with_skips(shown, "example")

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
        given = self.examples.open(corpus.profile.options)
        fixed = [*islice((row.example for row in given if not row.skipped), MAX_EXAMPLES + 1)]
        if not 0 < len(fixed) <= MAX_EXAMPLES:
            raise TextmiError(f"{given.name} must hold from 1 to {MAX_EXAMPLES:,} examples.")
        if (fixed[0].given is None) != (corpus.profile.given is None):
            raise TextmiError(f"Give {option('examples')} a third text if the corpus has one.")
        if self.is_control:
            return [
                e._replace(source=fixed[place - 1].source, turns=fixed[place - 1].turns)
                for place, e in enumerate(fixed)
            ]
        return fixed


def shared_base(name: str, device: torch.device, languages: Languages, revision: str = "") -> Base:
    """One that is already open is not loaded again."""
    key = name, find_revision(name, revision), languages, device
    where = f"{option('source_language')} and {option('target_language')}"
    base = _OPEN[key] = _OPEN.get(key) or Base.load(name, device, key[1]).speaking(languages, where)
    return base


def scorer_of(prompt: Prompt, device: torch.device, base: Base | None = None) -> Scorer:
    return DistributedScorer(_opened(prompt, device, base), partial(_opened, prompt), device)


def _opened(prompt: Prompt, device: torch.device, base: Base | None = None) -> Scorer:
    base = base or shared_base(prompt.name, device, prompt.languages, prompt.revision)
    return PromptedScorer(base, prompt.examples, prompt.template, prompt.may_round)


def _draw(corpus: Corpus, count: int, readers: Sequence[Base]) -> list[Example]:
    """A fixed random choice of the corpus's pairs."""
    if not count:
        return []
    profile = corpus.profile
    distinct = np.unique(profile.pair_hashes[profile.usable])
    if len(distinct) <= count:
        raise TextmiError(
            f"{corpus.name} has {len(distinct)} distinct pairs, which {count} examples would "
            f"use up. Lower {option('examples')}, or give them in a file."
        )
    candidates = distinct[shuffle_keys(distinct, 0).argsort()[: CANDIDATES_AN_EXAMPLE * count]]
    rows = corpus.subset(np.isin(profile.pair_hashes, candidates))
    by_hash = {example_hash(example): example for example in rows.examples()}

    def crowds_a_context(example: Example) -> bool:
        text = "\n".join(filter(None, example[:3]))
        return any(
            len(base.tokeniser(text, add_special_tokens=False, verbose=False).input_ids)
            > base.max_tokens / (count + 2)
            for base in readers
        )

    return sorted((by_hash[key] for key in candidates.tolist()), key=crowds_a_context)[:count]


def _shares_a_text(corpus: Corpus, examples: Sequence[Example]) -> NDArray[np.bool_]:
    """The rows that an example from the other corpus gives away. A label gives none away."""
    profile = corpus.profile
    marked = np.zeros(len(profile), bool)
    for side in ("source", "target"):
        for example in examples:
            same = profile.text_keys[side] == np.uint64(text_key(getattr(example, side)))
            marked |= same & (same.sum() <= FEW_ROWS)
    return marked
