"""A model's scores on a corpus, for the jobs that build on them."""

from dataclasses import dataclass, replace

import numpy as np

from textmi.data.corpus import Corpus
from textmi.data.groups import Rows
from textmi.errors import TextmiError
from textmi.estimate.difference import summarise, summarise_corpus
from textmi.estimate.result import Estimate
from textmi.estimate.sanity import as_control
from textmi.estimate.score_table import ScoreTable, mismatched_info
from textmi.estimate.scores import ScoredRows
from textmi.jobs.inputs import for_every_row
from textmi.jobs.stages import time_scoring
from textmi.models.family import Model
from textmi.models.scoring import estimate_corpus, mismatched_scores, score_corpus
from textmi.runs.stored import StoredRun
from textmi.scorer import Scorer, TokenBits


@dataclass(frozen=True)
class Measurement:
    scorer: Scorer
    corpus: Corpus
    rows: ScoredRows
    estimate: Estimate
    table: ScoreTable | None = None
    """A run's own scores. With them, no model is asked for anything."""

    def token_bits(self, rows: Rows) -> list[TokenBits | None]:
        """Gives the bits by token of those rows, which must be usable."""
        if self.table:
            return self.table.select(np.flatnonzero(rows)).token_bits("real")
        return self.scorer.token_bits(list(self.corpus.subset(rows).examples()))

    def mismatched(self, sample: Rows) -> tuple[ScoredRows, Estimate]:
        """Gives the mismatched control. A run's own table has its own sample."""
        info = self.scorer.info
        if self.table:
            rows = self.table.mismatched_rows(self.corpus, info)
        else:
            rows = mismatched_scores(self.scorer, self.corpus, sample)
        if rows is None:
            raise TextmiError(
                f"No pair of {self.corpus.name} can be mismatched: the run has learned from them, "
                "and its own mismatched sample has none of them. Give more pairs, or new ones."
            )
        return rows, as_control(summarise(rows, mismatched_info(info)))


def measure(model: Model, corpus: Corpus, by_word: bool = False) -> Measurement:
    """Scores the corpus, unless the model is a run that has stored those very scores."""
    if isinstance(model, StoredRun) and model.has_scores_of(corpus):
        return measure_test_split(model, corpus)
    scorer, corpus = for_every_row(model, by_word).scorer_for(corpus)
    time_scoring(scorer, corpus)
    rows = score_corpus(scorer, corpus)
    return Measurement(scorer, corpus, rows, estimate_corpus(scorer, corpus, rows))


def measure_test_split(run: StoredRun, test: Corpus) -> Measurement:
    table, info = run.test_scores(test), run.scorer.info
    rows = table.real_rows(test, info)
    estimate = summarise_corpus(rows, test, info, table.mismatched_pmi_bits)
    if run.has_scores_of(test):  # they were made in that day's precision
        estimate = replace(estimate, signature=run.estimate.signature)
    return Measurement(run.scorer, test.with_leaks(table.leaked), rows, estimate, table)
