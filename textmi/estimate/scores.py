"""Each row's scores, summed over its tokens."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textmi.data.profile import Profile, skip_code
from textmi.errors import TextmiError
from textmi.estimate.interval import Mean, grouped_mean
from textmi.estimate.words import UNSUPPORTED, WORD_COLUMNS, word_columns
from textmi.io.rows import SKIP_REASONS
from textmi.scorer import ScorerInfo, TokenBits

_REASONS = pa.array([None, *SKIP_REASONS])


def tabulate_bits(
    batch: pa.RecordBatch,
    all_bits: Sequence[TokenBits | None],
    info: ScorerInfo,
    words: bool = False,
) -> pa.RecordBatch:
    """Sums each row's bits. One that has none gets NaN, and a `skip_code` that says why."""
    codes = np.array(list(map(_skip_code, batch["skip_code"].to_pylist(), all_bits)), np.uint8)
    totals = np.array([bits.total_bits if bits else (np.nan, np.nan) for bits in all_bits])
    is_broken = ~np.isfinite(totals.sum(1)) & (codes == 0)
    if is_broken.any():
        raise TextmiError(
            f"The model gives the pair at line {batch['line'][is_broken.argmax()]} no finite "
            "score. Train it again with a lower learning_rate."
        )
    columns = {
        "h_x_bits": totals[:, 0],
        "h_x_given_y_bits": totals[:, 1],
        "tokens": pa.array([len(bits.ends) if bits else 0 for bits in all_bits], pa.int32()),
        "unknown_tokens": pa.array([b.unknown_tokens if b else 0 for b in all_bits], pa.int16()),
        "skip_code": codes,
        "leaked": batch["leaked"],
    }
    if info.seeds > 1:
        by_seed = [bits.total_bits_by_seed if bits else None for bits in all_bits]
        columns["by_seed"] = _totals_column(by_seed, info.seeds)
    if info.members:
        by_member = [bits.total_bits_by_member if bits else None for bits in all_bits]
        columns["by_member"] = _totals_column(by_member, len(info.members))
    if info.labels:
        predicted = pa.array([bits.predicted if bits else None for bits in all_bits], pa.string())
        columns |= {"label": batch["target"], "predicted": predicted}
    if words:
        columns |= word_columns(batch, all_bits)
    return pa.record_batch(columns)


def _skip_code(code_in_corpus: int, bits: TokenBits | None) -> int:
    if code_in_corpus or bits:
        return code_in_corpus
    return skip_code("too_long" if bits is None else "unseen_label")


def _totals_column(totals: Sequence[Sequence[tuple[float, float]] | None], count: int) -> pa.Array:
    """Each row holds H(X) and H(X|Y) of each of `count` models, in turn."""
    blank = np.full((count, 2), np.nan)
    values = np.ravel([blank if row is None else row for row in totals])
    return pa.FixedSizeListArray.from_arrays(values, blank.size)


def marking_leaked(
    scores: Iterable[pa.RecordBatch], leaked: NDArray[np.bool_]
) -> Iterator[pa.RecordBatch]:
    """Leaks are found over a whole corpus, so a batch that was scored alone does not show them."""
    for batch in scores:
        marks, leaked = np.split(leaked, [len(batch)])
        yield batch.set_column(batch.schema.get_field_index("leaked"), "leaked", pa.array(marks))


def explained_share(
    h_x_bits: NDArray[np.float64], h_x_given_y_bits: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The share of each target's bits that its source saves. One that costs nothing has none."""
    return (h_x_bits - h_x_given_y_bits) / np.where(h_x_bits > 0, h_x_bits, np.nan)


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
        "explained_share": explained_share(alone, informed),
    }
    optional = ("predicted", *WORD_COLUMNS, UNSUPPORTED)
    columns |= {name: scores[name] for name in optional if name in scores.schema.names}
    return pa.record_batch({name: pa.array(v, from_pandas=True) for name, v in columns.items()})


def per_pair_batches(scores: Iterable[pa.RecordBatch], rows: int = 0) -> Iterator[pa.RecordBatch]:
    """`rows` come before them."""
    for batch in scores:
        yield per_pair_columns(batch, rows)
        rows += len(batch)


@dataclass(frozen=True)
class ScoredRows:
    """A corpus's scores, as `tabulate_bits` gives them, beside its profile."""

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
    def explained_share(self) -> NDArray[np.float64]:
        return explained_share(self["h_x_bits"], self["h_x_given_y_bits"])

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
