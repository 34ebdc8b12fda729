"""A one-pass training, step by step: read the corpus, count it, and fit the heads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from textmi.data.profile import Profile
from textmi.errors import TextmiError, option
from textmi.models.counts.arrays import Ints
from textmi.models.counts.crossfit import (
    HEAD_STEPS,
    ByRole,
    Counted,
    Questions,
    fit_heads,
    head_examples,
    heads_by_part,
    judge_held_out,
)
from textmi.models.counts.head import Head
from textmi.models.counts.model import Counts
from textmi.models.family import Halfway, HeldOutScores, Plan, read_label_counts
from textmi.models.one_pass.config import OnePassConfig
from textmi.models.one_pass.opinion import has_plain_output
from textmi.models.one_pass.reading import Reading, read_corpus
from textmi.models.one_pass.schedule import MIN_GROUPS, NO_ROWS, Schedule
from textmi.models.one_pass.scorer import as_token_bits, info_of, opinions_of
from textmi.models.one_pass.source_trial import MAX_PAIRS, uses_sources
from textmi.models.one_pass.tokens import Encoded, Spelling, Tokens
from textmi.models.pretrained.adapters import shared_base
from textmi.models.pretrained.reading import TargetCosts
from textmi.scorer import CONDITIONAL, MARGINAL, ROLES, Example, TokenBits

MAX_MISMATCHED_PAIRS = 1000
READ_MISMATCHED_SHARE, READ_MISMATCHED_PAIRS = 0.05, 24
"""Where the pretrained model reads the sources, only a small sample is worth its time."""
READ_MISMATCHED_ANSWERS = 200
"""A label or a stock answer holds few bits, which take more pairs to see."""
MIN_HALFWAY_GROUPS = 20
HEAD_FOLDS = 5
"""With a test split, held-out training rows serve only to fit the head, so fewer will do."""


@dataclass(frozen=True)
class FittedParts:
    tokens: Tokens
    reading: Reading | None
    counts: Counts
    heads: Mapping[str, Head]
    too_long_pairs: int
    bits_per_character: float
    """What held-out targets cost q(X)."""
    held_out: HeldOutScores | None


@dataclass(frozen=True)
class _Corpus:
    """The pairs that are within the length limit. A row is a place among these."""

    examples: Sequence[Example]
    profile: Profile
    encoded: Encoded
    schedule: Schedule
    usable_pairs: int
    """With those over the limit."""

    @property
    def has_recurring_targets(self) -> bool:
        return 2 * len(np.unique(self.profile.text_keys["target"])) <= len(self.profile)


class _Mismatched(NamedTuple):
    """Some rows' targets, with other rows' sources."""

    rows: Ints
    source_rows: Ints
    encoded: Encoded


def train(plan: Plan[OnePassConfig], folder: Path) -> FittedParts:
    tokens, corpus, extra = _encode(plan, list(read_label_counts(folder)))
    pairs, schedule = corpus.encoded.pairs, corpus.schedule
    roles = _tuned_roles(plan, tokens, corpus)
    mismatched = _mismatched(plan, tokens, corpus, is_read=CONDITIONAL in roles)
    reading = None
    if roles:
        items = mismatched.encoded.items[CONDITIONAL]
        also_scored = list(zip(mismatched.rows.tolist(), items, strict=True))
        reading = read_corpus(
            plan, folder, tokens, corpus.encoded, schedule, roles, extra, also_scored
        )

    folds = schedule.folds if plan.one_pass else schedule.folds % HEAD_FOLDS
    counted = Counted(pairs, folds, extra and extra.pairs.targets).select(schedule.is_taught)
    rows = reading.rows if reading else _rows_to_judge(plan, corpus, folds)
    opinions = opinions_of(tokens, reading.forecasts if reading else {})
    questions = Questions(pairs.select(rows), folds[rows], opinions)
    held_out = None
    if plan.one_pass:
        held_out, examples = _score_every_row(
            plan, tokens, corpus, counted, questions, mismatched, reading
        )
    else:
        examples = head_examples(counted, questions)

    (heads,) = fit_heads([examples], plan.config.seed)
    bits = sum(heads[MARGINAL].judge(each[MARGINAL]).bits.sum() for each in examples)
    characters = corpus.profile.target_characters[rows[questions.teaches_heads]].sum(dtype=np.int64)
    return FittedParts(
        tokens,
        reading,
        counted.counts(),
        heads,
        too_long_pairs=corpus.usable_pairs - len(pairs),
        bits_per_character=float(bits / characters),
        held_out=held_out,
    )


def _encode(plan: Plan[OnePassConfig], labels: list[str]) -> tuple[Tokens, _Corpus, Encoded | None]:
    """Return the tokens, the corpus in them, and any extra targets."""
    config, split = plan.config, plan.splits["test" if plan.one_pass else "train"]
    examples = list(split.examples())
    unpaired = list(plan.splits["extra"].examples()) if "extra" in plan.splits else []
    base = shared_base(config.tuning_config(), plan.device, to_tune=True) if config.base else None
    if base and not has_plain_output(base):
        raise TextmiError(
            f"hf:{base.name} changes its logits after its output layer, so it cannot be the base "
            f"of a one-pass run. Give it as the base of {option('config', 'default')}."
        )
    spelling = Spelling.of(examples, unpaired, has_words=not (base or labels))
    tokens = Tokens(spelling, base, labels, config.max_tokens)
    encoded = tokens.encode(examples)
    profile = split.profile.select(np.flatnonzero(split.profile.usable)[encoded.rows])
    count = len(np.unique(profile.independent_hashes)) if plan.one_pass else len(profile)
    if count < MIN_GROUPS:
        raise TextmiError(
            f"{split.name} has only {count} pairs or groups within the limit of "
            f"{tokens.max_tokens} tokens, which is too few to train on. Give more, split long "
            f"texts, or raise max_tokens with {option('settings')}."
        )
    schedule = Schedule.of(profile, (config.split_seed, config.seed))
    corpus = _Corpus(
        [examples[row] for row in encoded.rows], profile, encoded, schedule, len(examples)
    )
    extra = tokens.encode(unpaired)
    return tokens, corpus, extra if len(extra.rows) else None


def _tuned_roles(plan: Plan[OnePassConfig], tokens: Tokens, corpus: _Corpus) -> list[str]:
    """Return the roles in which the pretrained model makes a pass."""
    if not (tokens.base and tokens.framing):
        return []
    reads_source = plan.config.reads_source == "always"
    if plan.config.reads_source == "auto":
        # Untuned, it cannot know what a label stands for.
        reads_source = bool(tokens.labels) or corpus.has_recurring_targets
        if not reads_source:
            examples = [corpus.examples[row] for row in corpus.schedule.varied(MAX_PAIRS)]
            model = TargetCosts(tokens.base, may_round=plan.config.precision != "fp32")
            reads_source = uses_sources(model, tokens.framing, examples)
    roles = [MARGINAL] if plan.has_given or not tokens.labels else []
    return [*roles, CONDITIONAL] if reads_source else roles


def _mismatched(
    plan: Plan[OnePassConfig], tokens: Tokens, corpus: _Corpus, is_read: bool
) -> _Mismatched:
    rows = source_rows = NO_ROWS
    if plan.one_pass:
        limit = MAX_MISMATCHED_PAIRS
        if is_read and corpus.has_recurring_targets:
            limit = READ_MISMATCHED_ANSWERS
        elif is_read:
            limit = max(READ_MISMATCHED_PAIRS, round(READ_MISMATCHED_SHARE * len(corpus.examples)))
        rows, source_rows = corpus.schedule.mismatched(corpus.profile, limit)
    examples = []
    for row, source_row in zip(rows, source_rows, strict=True):
        other = corpus.examples[source_row]
        examples.append(corpus.examples[row]._replace(source=other.source, turns=other.turns))
    encoded = tokens.encode(examples)
    return _Mismatched(rows[encoded.rows], source_rows[encoded.rows], encoded)


def _rows_to_judge(plan: Plan[OnePassConfig], corpus: _Corpus, folds: Ints) -> Ints:
    """With a test split, only the head needs held-out rows, and the fewer folds the quicker."""
    if plan.one_pass:
        return np.arange(len(corpus.examples))
    by_fold = corpus.schedule.order[folds[corpus.schedule.order].argsort(kind="stable")]
    steps_before = np.cumsum(np.append(0, corpus.encoded.pairs.targets.lengths[by_fold[:-1]]))
    return np.sort(by_fold[steps_before < 0.9 * HEAD_STEPS])


def _score_every_row(
    plan: Plan[OnePassConfig],
    tokens: Tokens,
    corpus: _Corpus,
    counted: Counted,
    questions: Questions,
    mismatched: _Mismatched,
    reading: Reading | None,
) -> tuple[HeldOutScores, list[ByRole]]:
    """Return the scores, and the evidence to fit the final heads on."""
    opinions = dict(questions.select(mismatched.rows).opinions)
    if reading and reading.mismatched:
        opinions[CONDITIONAL] = opinions_of(tokens, {CONDITIONAL: reading.mismatched})[CONDITIONAL]
    others = Questions(mismatched.encoded.pairs, questions.folds[mismatched.rows], opinions)
    heads = heads_by_part(counted, questions, plan.config.seed)
    (judged, others_judged), examples = judge_held_out(counted, [questions, others], heads)
    real_bits = as_token_bits(tokens, corpus.encoded, judged)
    real: list[TokenBits | None] = [None] * corpus.usable_pairs
    for row, bits in zip(corpus.encoded.rows, real_bits, strict=True):
        real[row] = bits
    mismatched_bits = (
        as_token_bits(tokens, mismatched.encoded, others_judged) if others_judged else []
    )
    usable_rows = corpus.encoded.rows[[mismatched.source_rows, mismatched.rows]]
    halfway = None if plan.control_of else _halfway(corpus.schedule, counted, questions, heads)
    mismatched_rows = [(source_row, row) for source_row, row in usable_rows.T.tolist()]
    info = info_of(tokens, may_round=bool(reading) and plan.config.precision != "fp32")
    return HeldOutScores(real, mismatched_bits, mismatched_rows, halfway, info), examples


def _halfway(
    schedule: Schedule,
    counted: Counted,
    questions: Questions,
    heads: Mapping[int, Mapping[str, Head]],
) -> Halfway | None:
    """Score the first half of the pass again, by the counts of that half alone."""
    groups = schedule.groups[schedule.order[len(schedule.order) // 2]]
    if groups < MIN_HALFWAY_GROUPS:
        return None
    is_early = schedule.groups < groups
    early = questions.select(np.flatnonzero(is_early))
    (judged,), _ = judge_held_out(counted.select(is_early[schedule.is_taught]), [early], heads)
    return Halfway(
        len(early.pairs), *(float(judged[r].bits.sum()) / len(early.pairs) for r in ROLES)
    )
