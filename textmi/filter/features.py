"""Features of a pair that need no model: its lengths, names and signs.

A feature is a number that is higher for a better pair.
"""

from collections.abc import Sequence

import numpy as np
import regex
from numpy.typing import NDArray

from textmi.filter.words import Sides, Words
from textmi.models.counts.arrays import Floats, Ragged, numbered
from textmi.scorer import Pair, TokenBits

Features = dict[str, NDArray[np.float64]]
"""By name, one value a pair."""
SIZE = "size"
"""This one says only how much evidence a pair can give: it is the words of its longer side."""
STRETCH_SHARE = 1 / 3
_SIGN = regex.compile(r"(?V1)[[\p{P}\p{S}]--[\p{Pd}\p{Quotation_Mark},，、،]]")
_SENTENCE_END = regex.compile(r"(?r)\p{Sentence_Terminal}\W{0,8}$")


def named(prefix: str, names: tuple[str, ...], rows: object) -> Features:
    """Make features from one tuple of values a pair."""
    columns = np.array(rows, float).reshape(-1, len(names)).T
    return {f"{prefix}.{name}": column for name, column in zip(names, columns, strict=True)}


def gain_features(prefix: str, gains: Ragged) -> Features:
    """Sum up what the other side tells of each token. Every text has at least one.

    Half a translation has a fair total, and still a stretch that nothing explains.
    """
    sums = np.append(0, gains.values.cumsum(dtype=float))
    totals = sums[gains.starts + gains.lengths] - sums[gains.starts]
    widths = np.round(STRETCH_SHARE * gains.lengths).astype(np.int64).clip(min=1)[gains.rows]
    firsts = gains.starts[gains.rows] + np.minimum(gains.places, gains.lengths[gains.rows] - widths)
    stretches = (sums[firsts + widths] - sums[firsts]) / widths
    return {
        f"{prefix}.total": totals,
        f"{prefix}.mean": totals / gains.lengths,
        f"{prefix}.worst_stretch": np.minimum.reduceat(stretches, gains.starts),
    }


def network_features(pairs: Sequence[Pair], all_bits: Sequence[TokenBits]) -> Features:
    """Make features from the bits of a model that the user chose."""
    lengths = np.array([len(bits.marginal) for bits in all_bits])
    marginal = np.concatenate([bits.marginal for bits in all_bits], dtype=float)
    conditional = np.concatenate([bits.conditional for bits in all_bits], dtype=float)
    gains, ends = Ragged(marginal - conditional, lengths), lengths.cumsum() - 1
    summed = gain_features("network", gains)
    pmi_bits = summed["network.total"]
    return {
        "network.pmi": pmi_bits,
        "network.per_character": pmi_bits / [len(target) for _, target in pairs],
        "network.worst_stretch": summed["network.worst_stretch"],
        "network.end_gain": gains.values[ends].astype(float),
        "network.end_cost": -conditional[ends],
        "network.explained_share": pmi_bits / np.bincount(gains.rows, marginal).clip(min=1),
    }


def length_ratios(pairs: Sequence[Pair]) -> NDArray[np.float64]:
    """Return the natural logarithm of the target's characters over the source's."""
    return np.log([len(target) / len(source) for source, target in pairs])


def length_features(pairs: Sequence[Pair], usual_ratio: float) -> Features:
    excess = length_ratios(pairs) - usual_ratio
    # A long text's ratio varies less (Gale and Church 1993).
    scaled = excess * np.sqrt([len(source) + len(target) for source, target in pairs])
    return {
        "length.gap": -abs(excess),
        "length.scaled_gap": -abs(scaled),
        "target_length.ratio": excess,
        "target_length.scaled": scaled,
        "source_length.ratio": -excess,
        "source_length.scaled": -scaled,
    }


def overlap_features(sides: Sides) -> Features:
    source, target = sides
    ends = [[_SENTENCE_END.match(text) is not None for text in words.prose] for words in sides]
    return {
        "names.source": -_lost_names(source, target),
        "names.target": -_lost_names(target, source),
        "signs.lone_share": -_lone_signs(source, target),
        "signs.same_end": np.equal(ends[0], ends[1]).astype(float),
    }


def _lost_names(words: Words, other: Words) -> Floats:
    """Return the share of each text's capitalised words that the other text lacks."""
    is_lost = ~np.isin(words.in_rows(words.stems), other.in_rows(other.stems))
    return words.by_row(words.is_capitalised & is_lost) / (words.by_row(words.is_capitalised) + 1)


def _lone_signs(source: Words, target: Words) -> Floats:
    """Return the share of each pair's signs that have no like on the other side."""
    in_source, in_target = source.marking(_SIGN.match), target.marking(_SIGN.match)
    keys = np.append(
        source.in_rows(source.stems)[in_source], target.in_rows(target.stems)[in_target]
    )
    rows = np.append(source.plain.rows[in_source], target.plain.rows[in_target])
    numbers, places = numbered(keys)
    excess = np.bincount(numbers, np.repeat([1.0, -1.0], [in_source.sum(), in_target.sum()]))
    lone = np.bincount(rows[places], abs(excess), len(source))
    return lone / (2 + np.bincount(rows, minlength=len(source)))
