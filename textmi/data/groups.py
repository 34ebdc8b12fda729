"""Which rows must stay together in a split, a fold and an interval. There is one rule.

A text joins the rows that hold it, and so does a set of near-copies, unless it is frequent. What is
frequent would be in any fresh sample too, so its rows are independent, and go to every split.
Where targets recur as a rule, as the answers to questions do, they all count as frequent.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from textmi.data.near_copies import Sketches, clusters, components, similarity, without_frequent
from textmi.io.options import ReadOptions
from textmi.io.rows import text_hash

Keys = NDArray[np.uint64]
Rows = NDArray[np.bool_]
FREQUENT_SHARE = 0.005
FEW_ROWS, MANY_ROWS = 10, 250
"""Ten copies are never frequent but in a tiny corpus. More than a twentieth of the largest test
split always are."""
LONGEST_CHAIN = 4
"""Times the most rows that one text can join."""
RECURRING_SHARE = 0.05
"""Targets recur as a rule if more rows than this repeat one with an unlike source."""
UNLIKE_SIMILARITY = 0.25
"""Well under that of near-copies, so that those which MinHash misses do not count as new."""
VARIANTS_SHARE = 0.05
"""A corpus varies its pairs as a rule if more rows than this have a near-copy in other words."""
LABEL_SHARE = 0.05
"""Of recurring targets, one in more of the rows than this is like a label, and is not compared."""
SIDES = ("source", "target")
KINDS = (*SIDES, "given", "near_copy", "answer")
"""What can join rows, or be frequent. An answer is one of many targets that recur."""
REASONS = (None, "duplicate", "near_copy", "same_source", "same_target", "same_given")
_ODD = np.uint64(0x9E3779B97F4A7C15)
_NOT_WORDING = regex.compile(r"[\s\p{P}\p{Default_Ignorable_Code_Point}]")


class _Wording(dict[int, int | None]):
    """A table for `str.translate`, which is several times faster than a substitution."""

    def __missing__(self, code: int) -> int | None:
        return self.setdefault(code, None if _NOT_WORDING.match(chr(code)) else code)


_WORDING = _Wording()


def wording(text: str) -> str:
    """Equal whatever the case, spacing and punctuation."""
    return text.casefold().translate(_WORDING) or text


def wording_key(wording: str) -> int:
    return text_hash(wording) | 1


def text_key(text: str) -> int:
    return wording_key(wording(text))


def pair_keys(sides: Sequence[Keys]) -> Keys:
    """Equal for pairs that differ only in their form."""
    keys = sides[0].copy()
    for side in sides[1:]:
        keys *= _ODD
        keys += side
    return keys


def occurrences(keys: Keys) -> NDArray[np.intp]:
    """For each key, how often it has come before."""
    order, counts = keys.argsort(kind="stable"), np.empty(len(keys), np.intp)
    counts[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return counts


def numbered(keys: Keys) -> Keys:
    """Distinct: a key's later occurrences step on from it by the golden ratio, so spread evenly."""
    return keys + occurrences(keys).astype(np.uint64) * _ODD


def least_of_each(groups: NDArray[np.integer], keys: Keys) -> Keys:
    """For each row, the least key in its group."""
    distinct, group_of = np.unique(groups, return_inverse=True)
    least = np.full(len(distinct), np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(least, group_of, keys)
    return least[group_of]


def most_rows_joined(rows: int) -> float:
    """What is in more rows of a corpus than this is frequent."""
    return min(MANY_ROWS, max(FREQUENT_SHARE * rows, min(FEW_ROWS, rows / 10), 1))


class Groups(NamedTuple):
    """For each row, as decided on the whole corpus. A part of it keeps these."""

    units: Keys
    """Equal for rows that are joined."""
    frequent: NDArray[np.uint8]
    """A bit for each of KINDS."""
    reasons: NDArray[np.uint8]
    """Why it is joined to another, as a place in REASONS."""

    def is_frequent(self, kind: str) -> Rows:
        return self.frequent & 1 << KINDS.index(kind) > 0

    def is_uncompared(self, side: str) -> Rows:
        """Marks the rows whose likeness is judged without this side, as it is without a label.

        An answer is compared, since two sums may differ in little else.
        """
        return self.is_frequent(side) & ~self.is_frequent("answer")

    @property
    def are_alike(self) -> Rows:
        """Joined as copies or near-copies, and not by one shared text."""
        return np.isin(self.reasons, [REASONS.index("duplicate"), REASONS.index("near_copy")])

    def reversed(self) -> "Groups":
        """With sources and targets swapped."""
        source, target = self.frequent & 1, self.frequent & 2
        frequent = self.frequent - source - target + (source << 1) + (target >> 1)
        swapped = {"same_source": "same_target", "same_target": "same_source"}
        places = np.array([REASONS.index(swapped.get(why or "", why)) for why in REASONS], np.uint8)
        return Groups(self.units, frequent.astype(np.uint8), places[self.reasons])

    def with_random_sources(self, rows: Rows) -> "Groups":
        """A source that was dealt at random tells nothing of its row, so it is no leak."""
        bits = sum(1 << KINDS.index(kind) for kind in ("source", "near_copy"))
        return self._replace(frequent=self.frequent | rows * np.uint8(bits))

    @property
    def counts(self) -> dict[str, int]:
        counts = np.bincount(self.reasons, minlength=len(REASONS)).tolist()
        return {reason: n for reason, n in zip(REASONS, counts, strict=True) if reason and n}


def find_groups(
    pair_hashes: Keys,
    texts: Mapping[str, Keys],
    sketches: Sketches,
    usable: Rows,
    options: ReadOptions,
) -> Groups:
    """Decides which rows of a whole corpus are joined, and what is frequent in it."""
    decided = Groups(numbered(pair_hashes), *np.zeros((2, len(usable)), np.uint8))
    if not len(rows := np.flatnonzero(usable)):
        return decided
    limit, hashes = most_rows_joined(len(rows)), pair_hashes[rows]
    firsts, frequent = {}, {}
    for side, keys in texts.items():
        firsts[side], frequent[side] = _first_and_frequent(keys[rows], limit)
    frequent["target"] |= options.labels  # a label joins no rows, however rare it is
    if not usable.all():
        sketches = sketches[rows]
    frequent["answer"] = np.zeros(len(rows), bool)
    if _targets_recur(sketches, firsts["target"], ~frequent["target"]):
        target_rows = np.bincount(firsts["target"])[firsts["target"]]
        frequent["answer"] = target_rows <= max(limit, LABEL_SHARE * len(rows))
        frequent["target"] = np.ones(len(rows), bool)
    wordings = pair_keys([keys[rows] for keys in texts.values()])
    alike: NDArray[np.integer] = hashes
    if options.links_texts:
        uncompared = (frequent[side] & ~frequent["answer"] for side in SIDES)
        alike = clusters(without_frequent(sketches, *uncompared))
        is_rare = ~(frequent["source"] | frequent["target"])
        alike = _with_looser_copies(alike, sketches, wordings, is_rare, limit)
    firsts["near_copy"], frequent["near_copy"] = _first_and_frequent(alike, limit)
    # Frequent texts meet each other again by chance, so such a pair's copies are independent too.
    frequent["near_copy"] |= np.all([frequent[side] for side in texts], axis=0)
    links = {kind: ~frequent[kind] for kind in (firsts if options.links_texts else ["near_copy"])}
    groups = _connect(firsts, links, LONGEST_CHAIN * limit)
    is_joined = np.bincount(groups)[groups] > 1
    decided.units[rows[is_joined]] = least_of_each(groups[is_joined], hashes[is_joined])
    for kind, marks in frequent.items():
        decided.frequent[rows[marks]] |= 1 << KINDS.index(kind)
    decided.reasons[rows[is_joined]] = REASONS.index("duplicate")
    decided.reasons[rows[_differ_within(groups, hashes)]] = REASONS.index("near_copy")
    for side in [side for side in texts if side in links]:
        shared = links[side] & _differ_within(firsts[side], wordings)
        decided.reasons[rows[shared]] = REASONS.index(f"same_{side}")
    return decided


def _with_looser_copies(
    cluster_of: NDArray[np.intp], sketches: Sketches, wordings: Keys, is_rare: Rows, limit: float
) -> NDArray[np.intp]:
    """Where many pairs are variants of others, some differ by more than near-copies do.

    Counts would learn those by heart, so there any pairs that are not unlike are joined too.
    """
    is_rare = is_rare & (np.bincount(cluster_of)[cluster_of] <= limit)
    if np.mean(is_rare & _differ_within(cluster_of, wordings)) <= VARIANTS_SHARE:
        return cluster_of
    rows = np.flatnonzero(is_rare)
    firsts, _ = _first_and_frequent(clusters(sketches[rows], UNLIKE_SIMILARITY), limit)
    joined = components(len(cluster_of), cluster_of[rows], cluster_of[rows[firsts]])[cluster_of]
    is_chain = np.bincount(joined)[joined] > limit  # such rows keep their closer groups
    return np.where(is_chain, len(joined) + cluster_of, joined)


def _targets_recur(sketches: Sketches, firsts: NDArray[np.intp], is_rare: Rows) -> bool:
    """Says whether the rare targets often come again with a source unlike their first."""
    repeats = np.flatnonzero(is_rare & (firsts != np.arange(len(firsts))))
    is_new = similarity(sketches[..., 0], repeats, firsts[repeats]) < UNLIKE_SIMILARITY
    return bool(is_new.sum() > max(1, RECURRING_SHARE * is_rare.sum()))


def _first_and_frequent(keys: NDArray[np.integer], limit: float) -> tuple[NDArray[np.intp], Rows]:
    """For each row, the first that has its key, and whether over `limit` have it."""
    _, first, key_of, counts = np.unique(keys, True, True, True)
    return first[key_of], counts[key_of] > limit


def _differ_within(groups: NDArray[np.intp], keys: Keys) -> Rows:
    """The rows of each group whose keys are not all one."""
    any_key = np.empty(len(groups), np.uint64)
    any_key[groups] = keys
    return (np.bincount(groups, keys != any_key[groups]) > 0)[groups]


def _connect(
    firsts: Mapping[str, NDArray[np.intp]], links: dict[str, Rows], largest: float
) -> NDArray[np.intp]:
    """Joins each row to the first that shares a thing with it, wherever `links` allows that.

    A chain of over `largest` rows loses its links by likeness, and then all but one of each row's.
    """

    def connected() -> tuple[NDArray[np.intp], Rows]:
        starts = [np.flatnonzero(links[kind] & (firsts[kind] != places)) for kind in links]
        ends = [firsts[kind][rows] for kind, rows in zip(links, starts, strict=True)]
        groups = components(len(places), np.concatenate(starts), np.concatenate(ends))
        return groups, np.bincount(groups)[groups] > largest

    places = np.arange(len(firsts["target"]))
    groups, chained = connected()
    if chained.any():
        links["near_copy"] &= ~chained
        groups, chained = connected()
    if chained.any():
        has_link = np.zeros_like(chained)
        for kind in [kind for kind in ("target", "source", "given") if kind in links]:
            links[kind] &= ~(chained & has_link)
            has_link |= links[kind]
        groups, _ = connected()
    return groups
