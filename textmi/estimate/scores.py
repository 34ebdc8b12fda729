"""Streaming a corpus through a scorer, keeping a few numbers a pair."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textmi.data.profile import Profile, skip_code, skip_reason, survey
from textmi.errors import TextmiError
from textmi.estimate.words import word_cells
from textmi.io.rows import Reader, Row, in_chunks
from textmi.progress import progress_bar
from textmi.scorer import Scorer, TokenBits

RECORD = np.dtype(
    [
        ("h_x_bits", "<f4"),
        ("h_x_given_y_bits", "<f4"),
        ("tokens", "<u4"),
        ("unknown_tokens", "<u2"),
        ("skip_code", "u1"),
    ]
)
LABEL_RECORD = np.dtype([*RECORD.descr, ("label", "<u2"), ("predicted", "<u2")])
"""With places in the scorer's `labels`."""
PAIR_COLUMNS: dict[str, type | None] = {
    "index": int,
    "pmi_bits": float,
    "h_x_bits": float,
    "h_x_given_y_bits": float,
    "tokens": int,
    "skipped": str,
    "pmi_bits_per_token": float,
    "ifd": float,
}


@dataclass(frozen=True)
class PairScores:
    """One record for each input row, in input order. A skipped row's bits are NaN."""

    records: NDArray[np.void]
    survey: Profile
    labels: tuple[str, ...] = ()

    @classmethod
    def joined(cls, parts: Sequence["PairScores"]) -> "PairScores":
        records = np.concatenate([part.records for part in parts])
        return cls(records, Profile.joined([part.survey for part in parts]), parts[0].labels)

    @property
    def bits_per_character(self) -> float:
        """Under q(X). Every row must have been scored."""
        bits = self.records["h_x_bits"].sum(dtype=np.float64)
        return float(bits / self.survey.target_characters.sum(dtype=np.int64))

    @property
    def scored(self) -> NDArray[np.bool_]:
        return self.records["skip_code"] == 0

    @property
    def pmi_bits(self) -> NDArray[np.float64]:
        return np.subtract(self.records["h_x_bits"], self.records["h_x_given_y_bits"], dtype=float)

    @property
    def pmi_bits_per_token(self) -> NDArray[np.float64]:
        return self.pmi_bits / np.maximum(self.records["tokens"], 1)

    @property
    def ifd(self) -> NDArray[np.float64]:
        """Instruction-following difficulty (Li et al. 2024): the cost with the source, over the
        cost without. NaN for a target that costs nothing."""
        alone = self.records["h_x_bits"].astype(float)
        return self.records["h_x_given_y_bits"] / np.where(alone > 0, alone, np.nan)

    @property
    def predicted(self) -> list[str | None]:
        places = zip(self.records["predicted"].tolist(), self.scored, strict=True)
        return [self.labels[place] if is_scored else None for place, is_scored in places]

    @property
    def columns(self) -> dict[str, type | None]:
        return PAIR_COLUMNS | ({"predicted": str} if self.labels else {})

    def select(self, rows: NDArray[Any]) -> "PairScores":
        return PairScores(self.records[rows], self.survey.select(rows), self.labels)

    def without_skips(self) -> "PairScores":
        return self if self.scored.all() else self.select(self.scored)

    def rows(self) -> Iterator[dict[str, Any]]:
        """The rows of a per-pair file."""
        empty = dict.fromkeys(self.columns)
        for index, record in enumerate(self.records):
            h_x, h_x_given_y, tokens, _, code, *places = record.item()
            row = empty | {"index": index, "skipped": skip_reason(code)}
            if not code:
                row |= {
                    "pmi_bits": h_x - h_x_given_y,
                    "h_x_bits": h_x,
                    "h_x_given_y_bits": h_x_given_y,
                    "tokens": tokens,
                    "pmi_bits_per_token": (h_x - h_x_given_y) / tokens,
                    "ifd": h_x_given_y / h_x if h_x > 0 else None,
                }
                if places:
                    row["predicted"] = self.labels[places[1]]
            yield row


def row_bits(scorer: Scorer, rows: Sequence[Row]) -> list[TokenBits | None]:
    """Each row's bits, or None for a row that is not scored."""
    scored = iter(scorer.token_bits([row.example for row in rows if not row.skipped]))
    return [None if row.skipped else next(scored) for row in rows]


def record_type(labels: Sequence[str]) -> np.dtype[np.void]:
    return LABEL_RECORD if labels else RECORD


def to_records(
    rows: Sequence[Row], all_bits: Sequence[TokenBits | None], labels: Sequence[str] = ()
) -> NDArray[np.void]:
    places: dict[str | None, int] = {label: place for place, label in enumerate(labels)}

    def record(row: Row, bits: TokenBits | None) -> tuple[float, ...]:
        if not bits:
            reason = row.skipped or ("too_long" if bits is None else "unseen_label")
            return np.nan, np.nan, 0, 0, skip_code(reason), *((0, 0) if labels else ())
        own = (places[row.target], places[bits.predicted]) if labels else ()
        return *bits.total_bits, len(bits.ends), bits.unknown_tokens, 0, *own

    records = np.array([*map(record, rows, all_bits)], record_type(labels))
    sums = records["h_x_bits"] + records["h_x_given_y_bits"]
    broken = np.flatnonzero(~np.isfinite(sums) & (records["skip_code"] == 0))
    if len(broken):
        raise TextmiError(
            f"The model gives the pair at line {rows[broken[0]].line} no finite score. "
            "Train it again with a lower learning_rate."
        )
    return records


def chunks_to_score(corpus: Reader) -> Iterator[list[Row]]:
    return in_chunks(progress_bar("scoring", "pairs", corpus, total=len(survey(corpus))))


def score_corpus(scorer: Scorer, corpus: Reader) -> PairScores:
    labels = scorer.info.labels
    records = (to_records(rows, row_bits(scorer, rows), labels) for rows in chunks_to_score(corpus))
    return gather(records, survey(corpus), labels)


def score_words(scorer: Scorer, corpus: Reader) -> tuple[PairScores, list[dict[str, Any]]]:
    """Also each row's `word_cells`, whose memory grows with the corpus."""
    records, cells, labels = [], [], scorer.info.labels
    for rows in chunks_to_score(corpus):
        all_bits = row_bits(scorer, rows)
        records.append(to_records(rows, all_bits, labels))
        cells += word_cells(rows, all_bits)
    return gather(iter(records), survey(corpus), labels), cells


def gather(
    chunks: Iterator[NDArray[np.void]], facts: Profile, labels: tuple[str, ...] = ()
) -> PairScores:
    records = np.empty(len(facts), record_type(labels))
    filled = 0
    for chunk in chunks:
        room = records[filled : filled + len(chunk)]
        room[:] = chunk[: len(room)]
        filled += len(chunk)
    if filled != len(records):
        raise TextmiError("The corpus changed while it was being scored. Run the command again.")
    return PairScores(records, facts, labels)
