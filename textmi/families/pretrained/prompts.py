"""Fair prompts: both roles see the same earlier targets, and score the very same tokens.

With an empty context for q(X), any source at all would reveal the corpus's style, and count as
information about the target.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from textmi.combine.ranks import across_ranks
from textmi.corpus.rows import Corpus, example_hash, text_hash
from textmi.corpus.splitting import shuffle_keys
from textmi.corpus.survey import survey
from textmi.corpus.views import subset, with_skips
from textmi.errors import TextmiError, option
from textmi.families.pretrained.language_model import LanguageModel
from textmi.notice import Notice
from textmi.seam import Background, Example, Scorer, TokenBits

SOURCE_LABEL, GIVEN_LABEL, TARGET_LABEL = "Source:", "Given:", "Target:"
FAIR_FROM_EXAMPLES = 4
CANDIDATES_AN_EXAMPLE = 10


def prompt_line(label: str, text: str) -> str:
    """A line break ends a text, so those inside it are shown as a mark of the same length."""
    return f"{label} " + text.replace("\n", "¶") + "\n"


class PromptedScorer:
    def __init__(self, model: LanguageModel, examples: Sequence[Example]) -> None:
        self._model = model
        marginal, conditional = model.start_ids, model.start_ids
        # Without a blank line, a small model cannot tell which source a target belongs to.
        blank_line = model.encode("\n")[0]
        for example in examples:
            own_ids = (
                self._given_ids(example) + self._ids(TARGET_LABEL, example.target) + blank_line
            )
            marginal += own_ids
            conditional += self._ids(SOURCE_LABEL, example.source) + own_ids
        self._room = model.max_tokens - len(conditional)
        if self._room <= 0:
            raise TextmiError(
                f"{len(examples)} examples take {len(conditional):,} tokens, and hf:{model.name} "
                f"reads {model.max_tokens:,}. Lower {option('examples')}."
            )
        self._marginal, self._conditional = model.read(marginal), model.read(conditional)
        mark = text_hash(*(text for pair in examples for text in pair if text is not None)) % 2**32
        self.background = Background(
            f"{model.signature}|examples:{len(examples)}-{mark:08x}",
            notices=(_FEW_EXAMPLES,) if len(examples) < FAIR_FROM_EXAMPLES else (),
        )

    def _ids(self, label: str, text: str) -> list[int]:
        return self._model.encode(prompt_line(label, text))[0]

    def _given_ids(self, example: Example) -> list[int]:
        return [] if example.given is None else self._ids(GIVEN_LABEL, example.given)

    def token_bits(self, examples: Sequence[Example]) -> list[TokenBits | None]:
        model = self._model
        lines = {e.target: model.encode(prompt_line(TARGET_LABEL, e.target)) for e in examples}
        own = {e[1:]: self._given_ids(e) + lines[e.target][0] for e in examples}
        whole = [self._ids(SOURCE_LABEL, e.source) + own[e[1:]] for e in examples]
        rows = [row for row, ids in enumerate(whole) if len(ids) <= self._room]
        distinct = list(dict.fromkeys(examples[row][1:] for row in rows))
        costs = model.bits(self._marginal, [own[texts] for texts in distinct])
        marginal = dict(zip(distinct, costs, strict=True))
        conditional = model.bits(self._conditional, [whole[row] for row in rows])
        results: list[TokenBits | None] = [None] * len(examples)
        for row, given_source in zip(rows, conditional, strict=True):
            target, alone = examples[row].target, marginal[examples[row][1:]]
            ends = lines[target][1]
            scored = len(ends) - max(1, bisect_right(ends, len(TARGET_LABEL)))
            in_target = (np.array(ends[-scored:]) - len(TARGET_LABEL) - 1).clip(0, len(target))
            results[row] = TokenBits(alone[-scored:], given_source[-scored:], in_target)
        return results


_FEW_EXAMPLES = Notice(
    "few_examples",
    "With so few examples, any source tells the model the corpus's style, which inflates the "
    f"estimate. Use --examples {FAIR_FROM_EXAMPLES} or more, and check with `textmi sanity`.",
)


@dataclass(frozen=True)
class PromptedModel:
    model: LanguageModel
    examples: int

    @property
    def name(self) -> str:
        return f"hf:{self.model.name}"

    @property
    def files(self) -> list[Path]:
        return list(Path(self.model.name).glob("*"))

    def scorer_for(self, corpus: Corpus) -> tuple[Scorer, Corpus]:
        scorer, corpus = prompted(self.model, corpus, self.examples)
        return across_ranks(scorer), corpus


def prompted(model: LanguageModel, corpus: Corpus, examples: int) -> tuple[PromptedScorer, Corpus]:
    """The examples are a fixed random choice of the corpus's pairs, which are then not scored."""
    facts = survey(corpus)
    distinct = np.unique(facts.pair_hashes[facts.usable])
    if len(distinct) <= examples:
        raise TextmiError(
            f"{corpus.name} has {len(distinct)} distinct pairs, which {examples} examples would "
            f"use up. Lower {option('examples')}."
        )
    candidates = distinct[shuffle_keys(distinct, 0).argsort()[: CANDIDATES_AN_EXAMPLE * examples]]
    rows = subset(corpus, np.isin(facts.pair_hashes, candidates))
    by_hash = {example_hash(row.example): row.example for row in rows}

    def crowds_the_context(key: int) -> bool:
        return len(model.encode("\n".join(filter(None, by_hash[key])))[0]) > model.max_tokens / (
            examples + 2
        )

    chosen = sorted(candidates.tolist(), key=crowds_the_context)[:examples]
    scorer = PromptedScorer(model, [by_hash[key] for key in chosen])
    is_example = np.isin(facts.pair_hashes, np.array(chosen, np.uint64))
    return scorer, with_skips(corpus, is_example, "example")
