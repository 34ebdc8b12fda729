"""Applying a scorer to a corpus. What comes out is summed up in `estimate/`, with no model."""

from collections.abc import Callable, Iterator, Sequence
from itertools import compress

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textmi.data.corpus import Corpus, marking, random_rows, usable_examples, with_columns
from textmi.data.groups import Rows
from textmi.data.profile import skip_code
from textmi.data.shuffling import shuffled
from textmi.errors import TextmiError, option
from textmi.estimate.bounds import Contrastive, contrastive_blocks, from_critic
from textmi.estimate.difference import summarise_corpus
from textmi.estimate.result import Estimate
from textmi.estimate.score_table import ScoreTable, mismatched_info
from textmi.estimate.scores import ScoredRows, tabulate_bits
from textmi.estimate.unrelated import NO_BITS, needs_mismatched
from textmi.io.rows import example_hash
from textmi.models.combined import OnePass
from textmi.progress import progress_bar
from textmi.scorer import Example, Pair, Scorer, ScorerInfo, TokenBits, parts_of

MISMATCHED_SHARE = 0.2
MIN_MISMATCHED_PAIRS, MAX_MISMATCHED_PAIRS = 300, 1000
MIN_ONE_PASS_MISMATCHED_PAIRS = 24
"""As many as its training scored. More would double the cost of a short `score`."""


def score_batch(scorer: Scorer, batch: pa.RecordBatch, words: bool = False) -> pa.RecordBatch:
    """Gives a row for each row. One that is not scored has NaN for its bits, and a `skip_code`."""
    info = scorer.info
    batch = without_examples(batch, info)
    return tabulate_bits(batch, row_bits(scorer.token_bits, batch), info, words)


def without_examples(batch: pa.RecordBatch, info: ScorerInfo) -> pa.RecordBatch:
    """Marks the pairs that the prompt shows, since they get no score."""
    if not info.example_hashes:
        return batch
    codes = batch["skip_code"].to_numpy().copy()
    shown = [example_hash(example) in info.example_hashes for example in usable_examples(batch)]
    codes[codes == 0] = np.where(shown, skip_code("example"), 0)
    return with_columns(batch, skip_code=codes)


def row_bits(
    token_bits: Callable[[Sequence[Example]], list[TokenBits | None]], batch: pa.RecordBatch
) -> list[TokenBits | None]:
    """Gives an entry for each row of the batch, which is None for a row that is skipped."""
    return spread(token_bits(usable_examples(batch)), batch["skip_code"].to_numpy() == 0)


def spread(all_bits: Sequence[TokenBits | None], rows: Rows) -> list[TokenBits | None]:
    """Puts the entries at the marked rows, in turn, and None at the others."""
    entries = iter(all_bits)
    return [next(entries) if is_marked else None for is_marked in rows.tolist()]


def with_progress(corpus: Corpus) -> Iterator[pa.RecordBatch]:
    with progress_bar("scoring", "pairs", total=len(corpus)) as bar:
        for batch in corpus.batches():
            yield batch
            bar.update(len(batch))


def score_corpus(scorer: Scorer, corpus: Corpus, words: bool = False) -> ScoredRows:
    scores = (score_batch(scorer, batch, words) for batch in with_progress(corpus))
    return ScoredRows(pa.Table.from_batches(scores), corpus.profile)


def estimate_corpus(scorer: Scorer, corpus: Corpus, rows: ScoredRows) -> Estimate:
    """Sums up a corpus that has been scored. Mismatched pairs are scored only if it needs them."""
    is_needed = needs_mismatched(rows.counted.pmi_bits, scorer.info)
    mismatched_bits = mismatched_pmi_bits(scorer, corpus) if is_needed else NO_BITS
    return summarise_corpus(rows, corpus, scorer.info, mismatched_bits)


def mismatched_sample(corpus: Corpus, least: int = MIN_MISMATCHED_PAIRS) -> Rows:
    """Chooses the rows whose targets are scored with another row's source too."""
    wanted = round(MISMATCHED_SHARE * corpus.profile.usable_pairs)
    count = min(max(wanted, least), MAX_MISMATCHED_PAIRS)
    return random_rows(corpus.profile.usable, count)


def score_table(scorer: Scorer, corpus: Corpus, sample: Rows) -> ScoreTable:
    """Scores every row, and each target of `sample` with another row's source too."""
    parts = parts_of(scorer, corpus.profile.pair_hashes)
    tables = [_score_table(part, corpus.subset(rows), sample[rows]) for part, rows in parts]
    return ScoreTable.merged(tables, [rows for _, rows in parts])


def _score_table(scorer: Scorer, corpus: Corpus, sample: Rows) -> ScoreTable:
    mismatched = list(_re_paired(corpus, sample).examples()) if sample.any() else []
    places = np.flatnonzero(sample)
    tables, start = [], 0
    for batch in with_progress(corpus):
        rows = slice(start, start + len(batch))
        real = usable_examples(batch)
        others = compress(mismatched, (rows.start <= places) & (places < rows.stop))
        # Both go in one call, so that the scorer computes a target's q(X) only once.
        all_bits = scorer.token_bits([*real, *others])
        table = ScoreTable.of(
            corpus.profile.pair_hashes[rows],
            batch["leaked"].to_numpy(zero_copy_only=False),
            real=spread(all_bits[: len(real)], corpus.profile.skip_codes[rows] == 0),
            mismatched=spread(all_bits[len(real) :], sample[rows]),
        )
        tables.append(table)
        start = rows.stop
    return ScoreTable.joined(tables)


def _re_paired(corpus: Corpus, rows: Rows) -> Corpus:
    return shuffled(corpus.subset(rows), seed=0)


def mismatched_scores(scorer: Scorer, corpus: Corpus, sample: Rows) -> ScoredRows | None:
    """Scores the targets of `sample` with each other's sources.

    Texts are re-paired only where one model has seen none of them. A one-pass model has seen all
    of its own corpus, so those rows get the mismatched scores that its training stored. The result
    is None if the corpus has only such rows, and none of them has such a score.
    """
    scored = []
    for part, rows in parts_of(scorer, corpus.profile.pair_hashes):
        if isinstance(part, OnePass):
            stored = part.held_out.mismatched_rows(corpus.subset(rows), part.info)
            scored += [stored] if stored else []
        elif (chosen := rows & sample & corpus.profile.usable).any():
            scored.append(_score_mismatched(part, _re_paired(corpus, chosen)))
    return ScoredRows.joined(scored) if scored else None


def _score_mismatched(scorer: Scorer, corpus: Corpus) -> ScoredRows:
    info = mismatched_info(scorer.info)
    batches = (without_examples(batch, info) for batch in with_progress(corpus))
    scores = (tabulate_bits(batch, row_bits(scorer.token_bits, batch), info) for batch in batches)
    return ScoredRows(pa.Table.from_batches(scores), corpus.profile)


def sample_for_ceiling(scorer: Scorer, corpus: Corpus) -> Rows:
    """Chooses the rows that `mismatched_pmi_bits` scores with other sources."""
    least = MIN_ONE_PASS_MISMATCHED_PAIRS if isinstance(scorer, OnePass) else MIN_MISMATCHED_PAIRS
    return mismatched_sample(corpus, least)


def mismatched_pmi_bits(scorer: Scorer, corpus: Corpus) -> NDArray[np.float64]:
    """Gives the PMI of a sample of mismatched pairs, to show what unrelated texts score."""
    if isinstance(scorer, OnePass):
        is_own = scorer.knows(corpus.profile.pair_hashes[corpus.profile.usable])
        if is_own.mean() > 0.5:  # its whole sample says more than the part that is in the corpus
            return scorer.held_out.mismatched_pmi_bits
    rows = mismatched_scores(scorer, corpus, sample_for_ceiling(scorer, corpus))
    return rows.without_skips.pmi_bits if rows else NO_BITS


def contrastive_bound(scorer: Scorer, corpus: Corpus, scores: ScoredRows) -> Contrastive:
    """Scores every source with every target, within each of a few blocks of rows."""
    allowed = scores.is_counted
    if isinstance(scorer, OnePass):
        allowed = allowed & ~scorer.knows(corpus.profile.pair_hashes)
        if not allowed.any():
            raise TextmiError(
                "The contrastive bound re-pairs texts, and this run's model has learned from all "
                f"of these. Give new pairs, or train with {option('folds', 1)}."
            )
    blocks = contrastive_blocks(scores.profile, allowed)
    rows = np.sort(blocks.ravel())
    examples = corpus.subset(marking(rows, len(corpus))).examples()
    pair_at = {row: example[:2] for row, example in zip(rows, examples, strict=True)}
    critics = [
        _critic(scorer, [pair_at[row] for row in block])
        for block in progress_bar("contrastive bound", "blocks", blocks)
    ]
    return from_critic(np.stack(critics))


def _critic(scorer: Scorer, pairs: list[Pair]) -> NDArray[np.float64]:
    """Entry [i, j] is the PMI of source i with target j. A pair too long to score gets zero."""
    crossed = [Example(source, target) for source, _ in pairs for _, target in pairs]
    pmi_bits = [bits.pmi_bits if bits else 0.0 for bits in scorer.token_bits(crossed)]
    return np.reshape(pmi_bits, (len(pairs), len(pairs)))
