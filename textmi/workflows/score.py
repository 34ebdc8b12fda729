"""The estimate on a corpus, with each pair's bits."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmi.data.profile import skip_reason, survey
from textmi.display import Shown
from textmi.errors import Interrupted, Notice, TextmiError, option
from textmi.estimate.breakdown import estimates_by, label_rows
from textmi.estimate.collapse import about_collapse
from textmi.estimate.contrastive import Contrastive, contrastive_bound
from textmi.estimate.difference import summarise
from textmi.estimate.familiarity import about_sources
from textmi.estimate.journal import Journal
from textmi.estimate.result import Estimate
from textmi.estimate.scores import PairScores, score_corpus, score_words
from textmi.estimate.unrelated import median_when_needed
from textmi.estimate.words import WORD_COLUMNS, Gain, top_gains
from textmi.frames import data_frame
from textmi.io.rows import Reader
from textmi.models.family import Model
from textmi.progress import is_lead_process
from textmi.runs.outputs import check_table_output
from textmi.scorer import Scorer
from textmi.training.devices import wait_for_processes

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True, repr=False)
class Scores(Shown):
    """The arrays have one entry for each input pair, in order, with NaN for a skipped one."""

    estimate: Estimate
    pmi_bits: NDArray[np.float64]
    h_x_bits: NDArray[np.float64]
    h_x_given_y_bits: NDArray[np.float64]
    words: list[list[str] | None] | None = None
    word_bits: list[list[float] | None] | None = None
    word_h_x_bits: list[list[float] | None] | None = None
    word_h_x_given_y_bits: list[list[float] | None] | None = None
    top_words: list[Gain] | None = None
    by: dict[str, Estimate] | None = None
    contrastive: Contrastive | None = None
    predicted: list[str | None] | None = None
    _columns: dict[str, Any] = field(default_factory=dict)
    _index: Any = None

    @property
    def warnings(self) -> tuple[Notice, ...]:
        return self.estimate.warnings

    def to_dict(self) -> dict[str, Any]:
        result = self.estimate.to_dict()
        if self.contrastive:
            result["contrastive"] = dict(vars(self.contrastive))
        if self.top_words is not None:
            result["top_words"] = [gain._asdict() for gain in self.top_words]
        if self.by:
            result["by"] = {label: part.to_dict() for label, part in self.by.items()}
        return result

    def to_pandas(self) -> "pandas.DataFrame":
        """The columns of a per-pair file, on the input's own index."""
        columns = {
            name: getattr(self, name) for name in ("pmi_bits", "h_x_bits", "h_x_given_y_bits")
        }
        columns |= self._columns
        if "skipped" in columns:
            columns["tokens"] = np.ma.masked_equal(columns["tokens"], 0)
            columns["skipped"] = [skip_reason(code) for code in columns["skipped"].tolist()]
        return data_frame(columns, self._index)


@dataclass(frozen=True, repr=False)
class Shard(Shown):
    shard: str
    rows: int
    folder: str


class Scored(NamedTuple):
    """What the other workflows start from."""

    scorer: Scorer
    corpus: Reader
    scores: PairScores
    estimate: Estimate


def scored(model: Model, corpus: Reader) -> Scored:
    return scored_by(*model.scorer_for(corpus))


def scored_by(scorer: Scorer, corpus: Reader, scores: PairScores | None = None) -> Scored:
    scores = scores or score_corpus(scorer, corpus)
    notices = [*corpus.notices, *about_collapse(scores, corpus)]
    notices += about_sources(corpus, scorer.info.memory)
    median = median_when_needed(scorer, corpus, scores)
    return Scored(scorer, corpus, scores, summarise(scores, scorer.info, notices, None, median))


def score(
    model: Model,
    given: Reader,
    *,
    out: Path | None,
    words: bool,
    by: str | None,
    contrastive: bool,
    resume: bool,
) -> Scores:
    """With `out`, words go only into that file, so that memory stays flat."""
    if out:
        check_table_output(out, [*given.paths, *model.files])
    if contrastive and survey(given).given:
        raise TextmiError(
            f"With a third text, {option('contrastive')} would bound nothing. Drop it."
        )
    scorer, corpus = model.scorer_for(given)
    labels = label_rows(corpus, by) if by else None
    by_word: dict[str, Any] = {}
    if out:
        journal = Journal(out, scorer, corpus, words=words, resume=resume)
        scores, gains = _write_pairs(journal, words)
    elif words:
        scores, cells = score_words(scorer, corpus)
        by_word = {name: [row[name] for row in cells] for name in WORD_COLUMNS}
        gains = top_gains(cells)
    else:
        scores, gains = score_corpus(scorer, corpus), None
    records, median = scores.records, median_when_needed(scorer, corpus, scores)
    return Scores(
        scored_by(scorer, corpus, scores).estimate,
        scores.pmi_bits,
        records["h_x_bits"].astype(np.float64),
        records["h_x_given_y_bits"].astype(np.float64),
        top_words=gains,
        by=estimates_by(labels, scores, scorer.info, median) if labels else None,
        contrastive=contrastive_bound(scorer, corpus, scores) if contrastive else None,
        predicted=scores.predicted if scores.labels else None,
        _columns={
            "tokens": records["tokens"],
            "skipped": records["skip_code"],
            "pmi_bits_per_token": scores.pmi_bits_per_token,
            "ifd": scores.ifd,
            **({"predicted": scores.predicted} if scores.labels else {}),
            **by_word,
        },
        _index=given.index,
        **by_word,
    )


def score_shard(
    model: Model, corpus: Reader, out: Path, shard: int, shards: int, *, words: bool
) -> Shard:
    check_table_output(out, [*corpus.paths, *model.files])
    journal = Journal(out, *model.scorer_for(corpus), words=words, resume=True)
    return Shard(f"{shard}/{shards}", journal.score_shard(shard, shards), str(journal.folder))


def _write_pairs(journal: Journal, words: bool) -> tuple[PairScores, list[Gain] | None]:
    try:
        scores = journal.score_all()
    except KeyboardInterrupt:
        raise Interrupted(f"To continue, add {option('resume', True)}.") from None
    wait_for_processes()
    gains = None
    if is_lead_process():
        gains = top_gains(journal.stored_words()) if words else None
        journal.finish(scores)
    return scores, gains
