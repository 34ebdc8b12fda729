"""A filter: fitted once on a sample, then applied to any batch of pairs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import starmap

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textmi.data.corpus import Corpus, usable_examples
from textmi.data.profile import skip_code
from textmi.estimate.scores import per_pair_columns, tabulate_bits
from textmi.estimate.unrelated import NO_BITS, even_odds_bits, find_unrelated, needs_mismatched
from textmi.filter.classifier import Judge
from textmi.filter.encoder import Encoder
from textmi.filter.learning import fit_classifier, is_translation
from textmi.filter.threshold import mismatched_bar
from textmi.filter.untranslated import is_copy
from textmi.io.rows import SKIP_REASONS
from textmi.models.scoring import mismatched_pmi_bits, row_bits, score_corpus, without_examples
from textmi.scorer import Example, Scorer, TokenBits

MEANINGS = {
    "low_pmi": "The source says too little about the target",
    "copy": "The target repeats the source",
    "near_miss": "The two are alike, but a part of each has no match in the other",
    "target_incomplete": "The target lacks a part of the source",
    "source_incomplete": "The source lacks a part of the target",
    "numbers_differ": "Their numbers do not agree",
    "source_language": "The source is not in the language of most sources",
    "target_language": "The target is not in the language of most targets",
    "low_rank": "It ranks below the share that was to be kept",
    "ifd_not_below_1": "The source does not make the target any cheaper",
    "currencies_differ": "An amount is in another currency",
    "placeholders_differ": "Their placeholders are not the same",
    "tags_differ": "Their tags are not the same",
    "urls_differ": "Their web or e-mail addresses are not the same",
    "broken_encoding": "A side was decoded wrongly, or has lost letters",
    "leftover_entities": "A side has HTML entities in place of characters",
    "stutter": "One side repeats a phrase over and over",
    "untranslated": "A part of one side is left in the other's language",
}
REASONS = (None, *SKIP_REASONS, *MEANINGS)
"""By code. 0 is a kept row."""
SCORE, PMI, IFD = "score", "pmi_bits", "ifd"
UNSCORED = [skip_code("too_long"), skip_code("example")]
"""Nothing is known against these rows."""
THRESHOLD_PAIRS = 5000
MAX_UNSURE_CEILING = 0.5


@dataclass(frozen=True)
class Filter:
    scorer: Scorer
    ranking: str
    """SCORE, which the classifier gives; or else a column of the per-pair scores."""
    threshold: float | None
    """The least value that is kept. None where there is nothing to tell by."""
    drop_copies: bool = False
    classifier: Judge | None = None
    mismatched_bar: float | None = None
    """Hardly any mismatched pair gets above it: on the classifier's score, or else on the PMI."""
    mismatched_kept: float | None = None
    """Of mismatched pairs, the share that the classifier's own threshold would keep."""
    known_bits: Mapping[Example, TokenBits | None] = field(default_factory=dict)
    """Of the pairs that were scored for the fit."""

    def apply(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """`score_batch`'s columns, with each row's `score`, its likeliest `fault`, whether it is a
        `copy`, why it is `barred` whatever its rank, and the `reason` to remove it. No row's depend
        on the other rows."""
        batch = without_examples(batch, self.scorer.info)
        all_bits = row_bits(self._token_bits, batch)
        found = tabulate_bits(batch, all_bits, self.scorer.info)
        codes, columns = found["skip_code"].to_numpy(), per_pair_columns(found, 0)
        related = columns[PMI].to_numpy(zero_copy_only=False, writable=True)
        faults = np.full(len(batch), REASONS.index("low_pmi"), np.uint8)
        copies = find_copies(batch)
        is_dropped = copies & self.drop_copies
        if self.classifier and (scored := codes == 0).any():
            pairs = [example[:2] for example in usable_examples(batch.filter(scored))]
            judged = self.classifier.judge(pairs, [bits for bits in all_bits if bits])
            related[scored] = judged.scores
            faults[scored] = [REASONS.index(reason) for reason in judged.reasons]
            is_dropped[scored] |= judged.is_untranslated_copy
        scores, barred = related, np.zeros(len(batch), np.uint8)
        if self.ranking not in (SCORE, PMI):
            scores = columns[self.ranking].to_numpy(zero_copy_only=False)
            faults[:] = REASONS.index("low_rank")
        if self.ranking == IFD:
            # An instruction that has nothing to do with its answer looks like a hard one.
            if self.mismatched_bar is not None:
                barred[related <= self.mismatched_bar] = REASONS.index("low_pmi")
            barred[(codes == 0) & ~(scores < 1)] = REASONS.index("ifd_not_below_1")
        barred[is_dropped] = REASONS.index("copy")
        reasons = np.where(np.isin(codes, UNSCORED), 0, codes).astype(np.uint8)
        if self.threshold is not None:
            reasons = np.where(scores < self.threshold, faults, reasons)
        added = {"score": scores, "fault": faults, "copy": copies, "barred": barred}
        added["reason"] = np.where(barred, barred, reasons)
        return pa.record_batch(dict(zip(found.schema.names, found.columns, strict=True)) | added)

    def _token_bits(self, examples: Sequence[Example]) -> list[TokenBits | None]:
        known = self.known_bits
        fresh = iter(self.scorer.token_bits([each for each in examples if each not in known]))
        return [known[each] if each in known else next(fresh) for each in examples]


def fit_filter(scorer: Scorer, corpus: Corpus, max_pairs: int, encoder: Encoder | None) -> Filter:
    """With too few pairs for a classifier, or none that it can tell apart, PMI alone decides."""
    if fit := fit_classifier(scorer, corpus, encoder, max_pairs):
        return Filter(scorer, SCORE, **fit._asdict())
    mismatched = mismatched_pmi_bits(scorer, corpus)
    return Filter(
        scorer,
        PMI,
        pmi_threshold(scorer, corpus),
        is_translation(corpus, max_pairs),
        mismatched_bar=mismatched_bar(mismatched) if len(mismatched) else None,
    )


def pmi_threshold(scorer: Scorer, corpus: Corpus) -> float | None:
    """Where a pair is as likely unrelated as not. None if they score much like mismatched ones."""
    sample = corpus.sample(THRESHOLD_PAIRS)
    rows = score_corpus(scorer, sample)
    if not rows.is_scored.any():
        return None
    pmi_bits, mismatched_bits = rows.without_skips.pmi_bits, NO_BITS
    if needs_mismatched(pmi_bits, scorer.info):
        mismatched_bits = mismatched_pmi_bits(scorer, sample)
    found = find_unrelated(pmi_bits, scorer.info, mismatched_bits)
    return None if (found.ceiling or 0) > MAX_UNSURE_CEILING else even_odds_bits(found.share)


def find_copies(batch: pa.RecordBatch) -> NDArray[np.bool_]:
    """Rows whose target repeats the source, whatever the case, spacing and punctuation."""
    pairs = zip(batch["source"].to_pylist(), batch["target"].to_pylist(), strict=True)
    return np.fromiter(starmap(is_copy, pairs), bool) & (batch["skip_code"].to_numpy() == 0)


def keep_best(applied: pa.Table, share: float) -> tuple[pa.Table, float | None]:
    """Keeps the best `share` of the scored rows that are not dropped copies.

    Returns `applied` with new reasons, and the lowest value kept. A row with no rank goes.
    """
    scores, faults, barred, codes = (
        applied[name].to_numpy() for name in ("score", "fault", "barred", "skip_code")
    )
    count = math.floor(share * np.sum((codes == 0) & (barred != REASONS.index("copy"))) + 0.5)
    reasons = np.where(barred, barred, codes).astype(np.uint8)
    ranked = np.flatnonzero(reasons == 0)
    ranked = ranked[np.argsort(-scores[ranked], kind="stable")]
    reasons[ranked[count:]] = faults[ranked[count:]]
    threshold = float(scores[ranked[: max(1, count)][-1]]) if len(ranked) else None
    return applied.drop_columns("reason").append_column("reason", [reasons]), threshold
