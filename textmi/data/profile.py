"""One pass that checks a whole corpus, and keeps a few numbers about each row."""

from array import array
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import blake2b
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from textmi.data.groups import Keys, Links, link, pair_keys, text_key
from textmi.data.sampling import EvenSample
from textmi.errors import TextmiError
from textmi.io.options import ReadOptions
from textmi.io.rows import SKIP_REASONS, Reader, example_hash, text_hash
from textmi.progress import progress_bar

SAMPLED_SOURCES, SAMPLED_CHARACTERS = 2000, 1000


@dataclass(frozen=True)
class Profile:
    """Per row, in input order."""

    pair_hashes: NDArray[np.uint64]
    """Equal for copies of a pair."""
    group_hashes: NDArray[np.uint64]
    """Equal within a group. A row without one has its pair's hash."""
    target_characters: NDArray[np.uint32]
    skip_codes: NDArray[np.uint8]
    """0 for a usable row; see `skip_code`."""
    text_keys: Mapping[str, Keys] = field(default_factory=dict)
    """For `source`, `target` and any `given`: equal for texts that differ only in their form."""
    options: ReadOptions = field(default_factory=ReadOptions)
    read_characters: int = 0
    """In all the usable sources and given texts of a whole corpus."""
    sampled_sources: Sequence[str] = ()
    """The starts of some evenly spaced usable sources of a whole corpus."""

    def __len__(self) -> int:
        return len(self.skip_codes)

    def select(self, rows: NDArray[Any]) -> "Profile":
        return self.joined([self], lambda parts: parts[0][rows])

    @staticmethod
    def joined(
        parts: Sequence["Profile"], join: Callable[[list[Any]], Any] = np.concatenate
    ) -> "Profile":
        pairs = join([part.pair_hashes for part in parts])
        grouped = any(part.has_groups for part in parts)
        return Profile(
            pairs,
            join([part.group_hashes for part in parts]) if grouped else pairs,
            join([part.target_characters for part in parts]),
            join([part.skip_codes for part in parts]),
            {side: join([part.text_keys[side] for part in parts]) for side in parts[0].text_keys},
            parts[0].options,
        )

    @cached_property
    def links(self) -> Links:
        if not self.options.links_texts:
            return Links(self.pair_hashes, {})
        sides = dict(self.text_keys)
        if self.options.labels:  # a label joins no rows, however rare it is
            sides["target"] = pair_keys([*sides.values()])
        return link(self.pair_hashes, sides, self.usable)

    @property
    def independent_hashes(self) -> Keys:
        """Equal within a group; and, for rows that have none, within what is linked."""
        if not self.has_groups:
            return self.links.units
        return np.where(self.group_hashes == self.pair_hashes, self.links.units, self.group_hashes)

    @cached_property
    def copies_a_pair(self) -> float:
        """How often a distinct usable pair occurs, on average."""
        hashes = self.pair_hashes[self.usable]
        return len(hashes) / len(np.unique(hashes))

    @property
    def given(self) -> str | None:
        """The name of Z, if there is one."""
        return (self.options.given_column or "source") if "given" in self.text_keys else None

    @property
    def has_groups(self) -> bool:
        return self.group_hashes is not self.pair_hashes

    @property
    def usable(self) -> NDArray[np.bool_]:
        return self.skip_codes == 0

    @property
    def fingerprint(self) -> str:
        """Names the pairs, their order and their groups, whatever format they came in."""
        digest = blake2b(digest_size=6)
        for hashes in (self.pair_hashes, self.group_hashes):
            digest.update(hashes.astype("<u8", copy=False).data)
        return digest.hexdigest()


_SURVEYS: WeakKeyDictionary[Reader, Profile] = WeakKeyDictionary()


def skip_code(reason: str | None) -> int:
    return SKIP_REASONS.index(reason) + 1 if reason else 0


def skip_reason(code: int) -> str | None:
    return SKIP_REASONS[code - 1] if code else None


def count_skips(codes: NDArray[np.uint8]) -> dict[str, int]:
    counts = {reason: np.count_nonzero(codes == skip_code(reason)) for reason in SKIP_REASONS}
    return {reason: int(count) for reason, count in counts.items() if count}


def survey(corpus: Reader) -> Profile:
    """Each corpus is read for this once."""
    if corpus not in _SURVEYS:
        _SURVEYS[corpus] = _read_survey(corpus)
    return _SURVEYS[corpus]


def _read_survey(corpus: Reader) -> Profile:
    pairs, groups, characters, skips = array("Q"), array("Q"), array("I"), array("B")
    sources, targets, givens = array("Q"), array("Q"), array("Q")
    read_characters, sample = 0, EvenSample(SAMPLED_SOURCES, size_of=lambda _: 1)
    for row in progress_bar("checking", "rows", corpus):
        pairs.append(example_hash(row.example))
        sources.append(text_key(row.source))
        targets.append(text_key(row.target))
        if row.given is not None:
            givens.extend(targets[len(givens) : -1])  # unreadable rows have none
            givens.append(text_key(row.given))
        if row.group is not None:
            groups.extend(pairs[len(groups) : -1])  # the rows so far that had no group
            groups.append(text_hash(row.group))
        characters.append(len(row.target))
        skips.append(skip_code(row.skipped))
        if not row.skipped:
            read_characters += len(row.source) + len(row.given or "")
            sample.offer(row.source[:SAMPLED_CHARACTERS])
    if 0 not in skips:
        reasons = ", ".join(count_skips(np.asarray(skips))) or "no rows"
        raise TextmiError(f"{corpus.name}: no usable pairs ({reasons}). Check the input.")
    if groups:
        groups.extend(pairs[len(groups) :])
    pair_hashes = np.asarray(pairs)
    group_hashes = np.asarray(groups) if groups else pair_hashes
    keys = {"source": np.asarray(sources), "target": np.asarray(targets)}
    if givens:
        keys["given"] = np.asarray(givens + targets[len(givens) :])
    sizes, codes = np.asarray(characters), np.asarray(skips)
    return Profile(
        pair_hashes, group_hashes, sizes, codes, keys, corpus.options, read_characters, sample.texts
    )
