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
from textmi.corpus.rows import Corpus, text_hash
from textmi.corpus.splitting import shuffle_keys
from textmi.corpus.survey import survey
from textmi.corpus.views import subset, with_skips
from textmi.errors import TextmiError, option
from textmi.families.pretrained.language_model import LanguageModel
from textmi.notice import Notice
from textmi.seam import Background, Pair, Scorer, TokenBits

SOURCE_LABEL, TARGET_LABEL = "Source:", "Target:"
FAIR_FROM_EXAMPLES = 4
CANDIDATES_AN_EXAMPLE = 10


def prompt_line(label: str, text: str) -> str:
    """A line break ends a text, so those inside it are shown as a mark of the same length."""
    return f"{label} " + text.replace("\n", "¶") + "\n"


class PromptedScorer:
    def __init__(self, model: LanguageModel, examples: Sequence[Pair]) -> None:
        self._model = model
        marginal, conditional = model.start_ids, model.start_ids
        # Without a blank line, a small model cannot tell which source a target belongs to.
        blank_line = model.encode("\n")[0]
        for source, target in examples:
            target_ids = self._ids(TARGET_LABEL, target) + blank_line
            marginal += target_ids
            conditional += self._ids(SOURCE_LABEL, source) + target_ids
        self._room = model.max_tokens - len(conditional)
        if self._room <= 0:
            raise TextmiError(
                f"{len(examples)} examples take {len(conditional):,} tokens, and hf:{model.name} "
                f"reads {model.max_tokens:,}. Lower {option('examples')}."
            )
        self._marginal, self._conditional = model.read(marginal), model.read(conditional)
        mark = text_hash(*(text for pair in examples for text in pair)) % 2**32
        self.background = Background(
            f"{model.signature}|examples:{len(examples)}-{mark:08x}",
            notices=(_FEW_EXAMPLES,) if len(examples) < FAIR_FROM_EXAMPLES else (),
        )

    def _ids(self, label: str, text: str) -> list[int]:
        return self._model.encode(prompt_line(label, text))[0]

    def token_bits(self, pairs: Sequence[Pair]) -> list[TokenBits | None]:
        model = self._model
        lines = {target: model.encode(prompt_line(TARGET_LABEL, target)) for _, target in pairs}
        whole = [self._ids(SOURCE_LABEL, source) + lines[target][0] for source, target in pairs]
        rows = [row for row, ids in enumerate(whole) if len(ids) <= self._room]
        targets = list(dict.fromkeys(pairs[row][1] for row in rows))
        alone = model.bits(self._marginal, [lines[target][0] for target in targets])
        marginal = dict(zip(targets, alone, strict=True))
        conditional = model.bits(self._conditional, [whole[row] for row in rows])
        results: list[TokenBits | None] = [None] * len(pairs)
        for row, given_source in zip(rows, conditional, strict=True):
            target = pairs[row][1]
            ends = lines[target][1]
            scored = len(ends) - max(1, bisect_right(ends, len(TARGET_LABEL)))
            in_target = (np.array(ends[-scored:]) - len(TARGET_LABEL) - 1).clip(0, len(target))
            results[row] = TokenBits(marginal[target][-scored:], given_source[-scored:], in_target)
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
    by_hash = {text_hash(*row[:2]): row[:2] for row in rows}

    def crowds_the_context(key: int) -> bool:
        return len(model.encode("\n".join(by_hash[key]))[0]) > model.max_tokens / (examples + 2)

    chosen = sorted(candidates.tolist(), key=crowds_the_context)[:examples]
    scorer = PromptedScorer(model, [by_hash[key] for key in chosen])
    is_example = np.isin(facts.pair_hashes, np.array(chosen, np.uint64))
    return scorer, with_skips(corpus, is_example, "example")
