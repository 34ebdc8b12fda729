"""Fair prompts: both roles see the same earlier targets, and score the very same tokens.

With an empty context for q(X), any source at all would reveal the corpus's style, and count as
information about the target.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple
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
from textmi.models.pretrained.word_ends import WordCosts, word_breaks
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

_NO_EXAMPLES = Notice(
    "weak_marginal",
    "With a single pair, the model has seen no example of such targets. So the source also shows "
    "it their style, and the figure is too high. Score a few more pairs with it, or give examples.",
)


class PromptedScorer:
    def __init__(
        self,
        base: Base,
        examples: Sequence[Example],
        template: str | None = None,
        may_round: bool = False,
        word_breaks: Sequence[int] = (),
    ) -> None:
        """With `word_breaks`, each word is charged for its own end."""
        is_causal = base.kind == "causal"
        kind = CausalFraming if is_causal else EncoderDecoderFraming
        usual = LABELLED if is_causal or examples else BARE
        self._base, self._framing = base, kind(base, template or usual, examples)
        model = TargetCosts(base, may_round=may_round)
        if word_breaks:
            model = WordCosts(base, may_round=may_round, breaks=word_breaks)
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
        for start in progress_bar("prompting", "batches", range(0, len(examples), FRAMED_AT_ONCE)):
            frames = [*map(self._framing.frame, examples[start : start + FRAMED_AT_ONCE])]
            found += both_roles(self._base, frames, self._base.max_tokens, *self._roles)
        return found


class EveryRowScorer:
    """A pair that the prompt shows is scored after the other examples, in place of being skipped.

    So is any other pair with its target, such as a mismatched one, if that is one of
    `rare_targets`. A label must stay in the prompt, or its absence would give it away.
    """

    def __init__(
        self,
        prompted: Callable[[Sequence[Example]], Scorer],
        examples: Sequence[Example],
        rare_targets: frozenset[str],
    ) -> None:
        self._prompted, self._examples, self._usual = prompted, list(examples), prompted(examples)
        self._by_pair = {example[:3]: place for place, example in enumerate(examples)}
        self._by_target = {e.target: n for n, e in enumerate(examples) if e.target in rare_targets}
        self.info = replace(self._usual.info, example_hashes=frozenset())

    def token_bits(self, examples: Sequence[Example]) -> list[TokenBits | None]:
        rows_by_left_out: dict[int | None, list[int]] = {}
        for row, example in enumerate(examples):
            left_out = self._by_pair.get(example[:3], self._by_target.get(example.target))
            rows_by_left_out.setdefault(left_out, []).append(row)
        by_row: dict[int, TokenBits | None] = {}
        for left_out, rows in rows_by_left_out.items():
            scorer = self._usual
            if left_out is not None:
                scorer = self._prompted(self._examples[:left_out] + self._examples[left_out + 1 :])
            all_bits = scorer.token_bits([examples[row] for row in rows])
            by_row.update(zip(rows, all_bits, strict=True))
        return [by_row[row] for row in range(len(examples))]


class Refinements(NamedTuple):
    """What a job adds to a prompt. A saved filter has none of these."""

    rare_targets: frozenset[str] | None = None
    """If given, the examples are scored too. See `EveryRowScorer`."""
    by_word: bool = False


@dataclass(frozen=True)
class LateBase:
    """It is loaded at its first use, so that a job can refuse bad usage before that."""

    name: str
    device: torch.device
    languages: Languages

    @cached_property
    def loaded(self) -> Base:
        with progress_bar(f"loading {self.name}", ""):
            return shared_base(self.name, self.device, self.languages)


_OPEN: WeakValueDictionary[object, Base] = WeakValueDictionary()
USUAL_EXAMPLES = 8
CANDIDATES_AN_EXAMPLE = 10


@dataclass(frozen=True)
class PromptedModel:
    late_base: LateBase
    examples: int | ExampleSource | None = None
    """How many to draw from the corpus, or the user's own."""
    template: str | None = None
    shared: tuple[Example, ...] | None = None
    """Those drawn for both sides of a comparison."""
    is_control: bool = False
    fp32: bool = False
    scores_examples: bool = False
    by_word: bool = False

    @property
    def base(self) -> Base:
        return self.late_base.loaded

    def load_now(self) -> None:
        self.late_base.loaded  # noqa: B018

    @property
    def name(self) -> str:
        return f"hf:{self.late_base.name}"

    @property
    def files(self) -> list[Path]:
        own = self.examples.paths if isinstance(self.examples, ExampleSource) else ()
        return [*Path(self.late_base.name).glob("*"), *own]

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

    def for_every_row(self, by_word: bool) -> Model:
        return replace(self, scores_examples=True, by_word=by_word)

    def scorer_for(self, corpus: Corpus) -> tuple[Scorer, Corpus]:
        prompt, rare_targets = self.prompt_for(corpus), None
        if self._scores_drawn_examples:
            rare_targets = _targets_of_one_pair(corpus, prompt.examples)
        refinements = Refinements(rare_targets, self.by_word)
        scorer = scorer_of(prompt, self.base.network.device, self.base, refinements)
        if self._scores_drawn_examples and len(prompt.examples) == 1 < self._count:
            corpus = replace(corpus, notices=[*corpus.notices, _NO_EXAMPLES])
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
    def _scores_drawn_examples(self) -> bool:
        """The two sides of a comparison must keep the same prompt for every row."""
        return self.scores_examples and self.draws_examples and not self.shared

    @property
    def _count(self) -> int:
        """To draw."""
        if self.examples is None:
            return USUAL_EXAMPLES if self.base.kind == "causal" else 0
        return self.examples if isinstance(self.examples, int) else 0

    def _examples_for(self, corpus: Corpus) -> Sequence[Example]:
        if not isinstance(self.examples, ExampleSource):
            may_use_all = self._scores_drawn_examples
            return self.shared or _draw(corpus, self._count, [self.base], may_use_all)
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


def scorer_of(
    prompt: Prompt,
    device: torch.device,
    base: Base | None = None,
    refinements: Refinements | None = None,
) -> Scorer:
    reopen = partial(_opened, prompt, refinements or Refinements())
    return DistributedScorer(reopen(device, base), reopen, device)


def _opened(
    prompt: Prompt, refinements: Refinements, device: torch.device, base: Base | None = None
) -> Scorer:
    base = base or shared_base(prompt.name, device, prompt.languages, prompt.revision)
    breaks = word_breaks(base.tokeniser) if refinements.by_word and base.kind == "causal" else ()
    prompted = partial(
        PromptedScorer,
        base,
        template=prompt.template,
        may_round=prompt.may_round,
        word_breaks=breaks,
    )
    if refinements.rare_targets is None:
        return prompted(prompt.examples)
    return EveryRowScorer(prompted, prompt.examples, refinements.rare_targets)


def _draw(
    corpus: Corpus, count: int, readers: Sequence[Base], may_use_all: bool = False
) -> list[Example]:
    """A fixed random choice of the corpus's pairs."""
    if not count:
        return []
    profile = corpus.profile
    distinct = np.unique(profile.pair_hashes[profile.usable])
    if len(distinct) <= count and not may_use_all:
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


def _targets_of_one_pair(corpus: Corpus, examples: Sequence[Example]) -> frozenset[str]:
    """Of the examples' targets, gives those that no other pair of the corpus has."""
    profile = corpus.profile

    def count_pairs(target: str) -> int:
        rows = profile.usable & (profile.text_keys["target"] == np.uint64(text_key(target)))
        return len(np.unique(profile.pair_hashes[rows]))

    return frozenset(example.target for example in examples if count_pairs(example.target) == 1)


def _shares_a_text(corpus: Corpus, examples: Sequence[Example]) -> NDArray[np.bool_]:
    """The rows that an example from the other corpus gives away. A label gives none away."""
    profile = corpus.profile
    marked = np.zeros(len(profile), bool)
    for side in ("source", "target"):
        for example in examples:
            same = profile.text_keys[side] == np.uint64(text_key(getattr(example, side)))
            marked |= same & (same.sum() <= FEW_ROWS)
    return marked
