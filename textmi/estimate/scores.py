"""Applying a scorer: a batch of pairs in, a batch of their scores out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textmi.data.corpus import Corpus, usable_examples, with_columns
from textmi.data.profile import Profile, skip_code
from textmi.errors import TextmiError
from textmi.estimate.interval import Mean, grouped_mean
from textmi.estimate.words import word_columns
from textmi.io.rows import SKIP_REASONS, example_hash
from textmi.progress import progress_bar
from textmi.scorer import Example, Scorer, ScorerInfo, TokenBits

_REASONS = pa.array([None, *SKIP_REASONS])


def score_batch(scorer: Scorer, batch: pa.RecordBatch, words: bool = False) -> pa.RecordBatch:
    """A row for each row. One that is not scored has NaN for its bits, and a `skip_code`."""
    batch = without_examples(batch, info := scorer.info)
    return tabulate_bits(batch, row_bits(scorer.token_bits, batch), info, words)


def without_examples(batch: pa.RecordBatch, info: ScorerInfo) -> pa.RecordBatch:
    """A pair that the prompt shows gets no score."""
    if not info.example_hashes:
        return batch
    codes = batch["skip_code"].to_numpy().copy()
    shown = [example_hash(example) in info.example_hashes for example in usable_examples(batch)]
    codes[codes == 0] = np.where(shown, skip_code("example"), 0)
    return with_columns(batch, skip_code=codes)


def row_bits(
    token_bits: Callable[[Sequence[Example]], list[TokenBits | None]], batch: pa.RecordBatch
) -> list[TokenBits | None]:
    scored = iter(token_bits(usable_examples(batch)))
    return [None if code else next(scored) for code in batch["skip_code"].to_pylist()]


def tabulate_bits(
    batch: pa.RecordBatch,
    all_bits: Sequence[TokenBits | None],
    info: ScorerInfo,
    words: bool = False,
) -> pa.RecordBatch:
    too_long, unseen_label = skip_code("too_long"), skip_code("unseen_label")
    codes = [
        0 if bits else code or (too_long if bits is None else unseen_label)
        for code, bits in zip(batch["skip_code"].to_pylist(), all_bits, strict=True)
    ]
    totals = np.array([bits.total_bits if bits else (np.nan, np.nan) for bits in all_bits])
    for broken in np.flatnonzero(~np.isfinite(totals.sum(1)) & (np.array(codes) == 0)):
        raise TextmiError(
            f"The model gives the pair at line {batch['line'][broken]} no finite score. "
            "Train it again with a lower learning_rate."
        )
    columns = {
        "h_x_bits": totals[:, 0],
        "h_x_given_y_bits": totals[:, 1],
        "tokens": pa.array([len(bits.ends) if bits else 0 for bits in all_bits], pa.int32()),
        "unknown_tokens": pa.array([b.unknown_tokens if b else 0 for b in all_bits], pa.int16()),
        "skip_code": pa.array(codes, pa.uint8()),
        "leaked": batch["leaked"],
    }
    counts = {"by_seed": info.seeds * (info.seeds > 1), "by_member": len(info.members)}
    for name in filter(counts.get, counts):
        blank = np.full((counts[name], 2), np.nan)
        each = [getattr(bits, f"total_bits_{name}") if bits else blank for bits in all_bits]
        columns[name] = pa.FixedSizeListArray.from_arrays(np.ravel(each), blank.size)
    if info.labels:
        predicted = pa.array([bits.predicted if bits else None for bits in all_bits], pa.string())
        columns |= {"label": batch["target"], "predicted": predicted}
    if words:
        columns |= word_columns(batch["target"].to_pylist(), all_bits)
    return pa.record_batch(columns)


def marking_leaked(
    scores: Iterable[pa.RecordBatch], leaked: NDArray[np.bool_]
) -> Iterator[pa.RecordBatch]:
    """Leaks are found over a whole corpus, so a batch that was scored alone does not show them."""
    for batch in scores:
        own, leaked = np.split(leaked, [len(batch)])
        yield batch.set_column(batch.schema.get_field_index("leaked"), "leaked", pa.array(own))


def per_pair_columns(scores: pa.RecordBatch, first_index: int) -> pa.RecordBatch:
    """As users get them, in `--pairs` and `to_pandas`."""
    alone, informed, tokens = (
        scores[name].to_numpy() for name in ("h_x_bits", "h_x_given_y_bits", "tokens")
    )
    columns = {
        "index": first_index + np.arange(len(scores)),
        "pmi_bits": alone - informed,
        "h_x_bits": alone,
        "h_x_given_y_bits": informed,
        "tokens": pa.array(tokens, pa.int64(), mask=tokens == 0),
        "skipped": _REASONS.take(scores["skip_code"]),
        "pmi_bits_per_token": (alone - informed) / np.maximum(tokens, 1),
        # Instruction-following difficulty (Li et al. 2024). A target that costs nothing has none.
        "ifd": informed / np.where(alone > 0, alone, np.nan),
        "leaked": scores["leaked"],
    }
    columns |= {n: scores[n] for n in scores.schema.names if n.startswith(("predicted", "word"))}
    return pa.record_batch({name: pa.array(v, from_pandas=True) for name, v in columns.items()})


def per_pair_batches(scores: Iterable[pa.RecordBatch], rows: int = 0) -> Iterator[pa.RecordBatch]:
    """`rows` come before them."""
    for batch in scores:
        yield per_pair_columns(batch, rows)
        rows += len(batch)


@dataclass(frozen=True)
class ScoredRows:
    """What `score_batch` gave for a corpus, beside that corpus's profile."""

    table: pa.Table
    profile: Profile

    @classmethod
    def joined(cls, parts: Sequence["ScoredRows"]) -> "ScoredRows":
        table = pa.concat_tables(part.table for part in parts)
        return cls(table, Profile.joined([part.profile for part in parts]))

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self.table[column].to_numpy()

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def is_scored(self) -> NDArray[np.bool_]:
        return self["skip_code"] == 0

    @cached_property
    def is_counted(self) -> NDArray[np.bool_]:
        """In an estimate. Pairs that leak from training are not, unless there are hardly others."""
        held_out = self.is_scored & ~self["leaked"]
        return held_out if held_out.sum() > 1 else self.is_scored

    def mean_bits(self, column: Literal["by_seed", "by_member"]) -> NDArray[np.float64]:
        """(count, 2): each one's H(X) and H(X|Y). Every row must have been scored."""
        if column not in self.table.column_names:
            return np.array([[self["h_x_bits"].mean(), self["h_x_given_y_bits"].mean()]])
        values = self.table[column].combine_chunks().flatten().to_numpy()
        return values.reshape(len(self), -1, 2).mean(0)

    @property
    def pmi_bits(self) -> NDArray[np.float64]:
        return self["h_x_bits"] - self["h_x_given_y_bits"]

    @property
    def bits_per_character(self) -> float:
        """Under q(X). Every row must have been scored."""
        return float(self["h_x_bits"].sum() / self.profile.target_characters.sum(dtype=np.int64))

    def mean_of(self, values: NDArray[np.float64]) -> Mean:
        """Of one value a row, with its variance over these rows' groups."""
        return grouped_mean(values, self.profile.independent_hashes, self.profile.groups.units)

    def select(self, rows: NDArray[Any]) -> "ScoredRows":
        """By marks, or by places."""
        places = np.flatnonzero(rows) if rows.dtype == bool else rows
        return ScoredRows(self.table.take(places), self.profile.select(places))

    @cached_property
    def without_skips(self) -> "ScoredRows":
        return self if self.is_scored.all() else self.select(self.is_scored)

    @cached_property
    def counted(self) -> "ScoredRows":
        return self if self.is_counted.all() else self.select(self.is_counted)


def with_progress(corpus: Corpus) -> Iterator[pa.RecordBatch]:
    with progress_bar("scoring", "pairs", total=len(corpus)) as bar:
        for batch in corpus.batches():
            yield batch
            bar.update(len(batch))


def score_corpus(scorer: Scorer, corpus: Corpus, words: bool = False) -> ScoredRows:
    scores = (score_batch(scorer, batch, words) for batch in with_progress(corpus))
    return ScoredRows(pa.Table.from_batches(scores), corpus.profile)
