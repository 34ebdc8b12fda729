"""Each held-out row's bits by token, with its own source and with another row's.

A run stores one such table, so that a model reads each row only once.
"""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textmi.data.corpus import Corpus, marking
from textmi.data.groups import Keys, Rows, numbered
from textmi.estimate.scores import ScoredRows, tabulate_bits
from textmi.scorer import ScorerInfo, TokenBits

_FLOATS = pa.list_(pa.float64())
_TOKEN_BITS = pa.struct(
    {
        "marginal": _FLOATS,
        "conditional": _FLOATS,
        "ends": pa.list_(pa.int32()),
        "unknown_tokens": pa.int32(),
        "predicted": pa.string(),
        "total_bits_by_seed": pa.list_(_FLOATS),
        "total_bits_by_member": pa.list_(_FLOATS),
    }
)
SCHEMA = pa.schema(
    {"pair_hash": pa.uint64(), "leaked": pa.bool_(), "real": _TOKEN_BITS, "mismatched": _TOKEN_BITS}
)
Pairing = Literal["real", "mismatched"]


@dataclass(frozen=True)
class ScoreTable:
    """It has a row for each row of its corpus, in order.

    `real` is null for a row that was not scored. `mismatched` holds the bits of the row's target
    with another row's source, and is null but for a sample of the rows.
    """

    table: pa.Table

    @classmethod
    def of(
        cls,
        pair_hashes: Keys,
        leaked: Rows,
        real: Sequence[TokenBits | None],
        mismatched: Sequence[TokenBits | None],
    ) -> Self:
        columns = [pair_hashes, leaked, _to_arrow(real), _to_arrow(mismatched)]
        return cls(pa.table(columns, schema=SCHEMA))

    @classmethod
    def joined(cls, parts: Sequence["ScoreTable"]) -> Self:
        return cls(pa.concat_tables(part.table for part in parts))

    @classmethod
    def merged(cls, parts: Sequence["ScoreTable"], rows_of_parts: Sequence[Rows]) -> Self:
        """Puts the tables of a corpus's folds back into the corpus's order."""
        places = np.concatenate([np.flatnonzero(rows) for rows in rows_of_parts])
        return cls(cls.joined(parts).table.take(places.argsort()))

    @classmethod
    def mean_of_seeds(cls, tables: Sequence["ScoreTable"]) -> "ScoreTable":
        first = tables[0]
        if len(tables) == 1:
            return first

        def means(pairing: Pairing) -> list[TokenBits | None]:
            by_seed = [table.token_bits(pairing) for table in tables]
            return [mean_bits(row) for row in zip(*by_seed, strict=True)]

        return cls.of(first.pair_hashes, first.leaked, means("real"), means("mismatched"))

    @property
    def pair_hashes(self) -> Keys:
        return self.table["pair_hash"].to_numpy()

    @property
    def leaked(self) -> Rows:
        return self.table["leaked"].to_numpy()

    def has_bits(self, pairing: Pairing) -> Rows:
        return self.table[pairing].is_valid().to_numpy()

    def select(self, places: NDArray[np.integer]) -> "ScoreTable":
        return ScoreTable(self.table.take(places))

    def token_bits(self, pairing: Pairing) -> list[TokenBits | None]:
        return _from_arrow(self.table[pairing])

    def real_rows(self, corpus: Corpus, info: ScorerInfo) -> ScoredRows:
        """Sums each row's bits. `corpus` is the one that was scored."""
        return self._summed("real", corpus, info)

    def mismatched_rows(self, corpus: Corpus, info: ScorerInfo) -> ScoredRows | None:
        """Sums the mismatched bits of those rows of `corpus` that are in the sample, if any are.

        The corpus may hold other pairs too, and be in any order.
        """
        _, in_corpus, in_table = np.intersect1d(
            numbered(corpus.profile.pair_hashes), numbered(self.pair_hashes), return_indices=True
        )
        is_sampled = self.has_bits("mismatched")[in_table]
        in_corpus, in_table = in_corpus[is_sampled], in_table[is_sampled]
        if not len(in_corpus):
            return None
        sample = corpus.subset(marking(in_corpus, len(corpus)))
        table = self.select(in_table[in_corpus.argsort()])
        return table._summed("mismatched", sample, mismatched_info(info))

    @property
    def mismatched_pmi_bits(self) -> NDArray[np.float64]:
        sample = self.select(np.flatnonzero(self.has_bits("mismatched")))
        return np.array([bits.pmi_bits for bits in sample.token_bits("mismatched") if bits])

    def _summed(self, pairing: Pairing, corpus: Corpus, info: ScorerInfo) -> ScoredRows:
        summed, start = [], 0
        for batch in corpus.with_leaks(self.leaked).batches():
            token_bits = _from_arrow(self.table[pairing].slice(start, len(batch)))
            summed.append(tabulate_bits(batch, token_bits, info))
            start += len(batch)
        return ScoredRows(pa.Table.from_batches(summed), corpus.profile)


def mismatched_info(info: ScorerInfo) -> ScorerInfo:
    """Seeds may have drawn different mismatched pairs, so their spread is left out."""
    return replace(info, signature=f"{info.signature}|mismatched", seeds=1)


def mean_bits(scorings: Sequence[TokenBits | None]) -> TokenBits | None:
    """Averages several scorings of one target. If the first gives no score, there is none."""
    first = scorings[0]
    if not first:
        return first
    scored = [bits for bits in scorings if bits]
    return replace(
        first,
        marginal=np.mean([bits.marginal for bits in scored], axis=0),
        conditional=np.mean([bits.conditional for bits in scored], axis=0),
        predicted=statistics.mode(bits.predicted for bits in scored),
        total_bits_by_seed=[bits.total_bits for bits in scored],
        total_bits_by_member=np.mean([bits.total_bits_by_member for bits in scored], 0).tolist(),
    )


def _to_arrow(all_bits: Sequence[TokenBits | None]) -> pa.Array:
    def record(bits: TokenBits) -> dict[str, Any]:
        return {field.name: np.asarray(getattr(bits, field.name)).tolist() for field in _TOKEN_BITS}

    return pa.array([None if bits is None else record(bits) for bits in all_bits], _TOKEN_BITS)


def _from_arrow(column: pa.ChunkedArray) -> list[TokenBits | None]:
    def token_bits(record: dict[str, Any]) -> TokenBits:
        for name in ("marginal", "conditional", "ends"):
            record[name] = np.array(record[name])
        return TokenBits(**record)

    return [None if record is None else token_bits(record) for record in column.to_pylist()]
