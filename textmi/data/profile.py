"""All that must be known of a corpus as a whole: a few numbers about each row."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from hashlib import blake2b
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textmi.data.groups import Groups, Keys, find_groups, occurrences, wording, wording_key
from textmi.data.near_copies import Sketches
from textmi.data.sketching import Templates, find_templates, sketch_pairs
from textmi.io.options import ReadOptions
from textmi.io.rows import SKIP_REASONS, text_hash


@dataclass(frozen=True)
class Profile:
    """Each array has an entry for each row, in input order."""

    options: ReadOptions
    text_keys: Mapping[str, Keys]
    """For `source`, `target` and any `given`: equal for texts that differ only in their form."""
    pair_hashes: Keys
    """Equal for copies of a pair."""
    group_hashes: Keys
    """Equal within a group that the user named. A row without one has its pair's hash."""
    target_characters: NDArray[np.uint32]
    read_characters: NDArray[np.uint32]
    """Of the source and the given text."""
    skip_codes: NDArray[np.uint8]
    """0 for a usable row; see `skip_code`."""
    sketches: Sketches
    groups: Groups
    templates: Templates = field(default_factory=dict)
    """What the sketches leave out. These are of the whole corpus, and not of each row."""

    @classmethod
    def of(
        cls,
        batches: Callable[[], Iterable[pa.RecordBatch]],
        options: ReadOptions,
        groups: Groups | None = None,
    ) -> Self:
        """There must be a batch. `groups` are those of a corpus that these rows are a part of."""
        templates = find_templates(batches)
        return cls.grouped((cls.of_batch(b, options, templates) for b in batches()), groups)

    @classmethod
    def grouped(cls, of_batches: Iterable["Profile"], groups: Groups | None = None) -> Self:
        whole = cls.joined([*of_batches])
        parts = whole.pair_hashes, whole.text_keys, whole.sketches, whole.usable
        return replace(whole, groups=groups or find_groups(*parts, whole.options))

    @classmethod
    def of_batch(cls, batch: pa.RecordBatch, options: ReadOptions, templates: Templates) -> Self:
        """Profiles one batch, as yet without groups. `templates` are the whole corpus's."""
        sources, targets, givens, groups = (
            batch[name].to_pylist() for name in ("source", "target", "given", "group")
        )
        sides = {"source": sources, "target": targets}
        if batch["given"].null_count < len(batch):
            sides["given"] = [given or "" for given in givens]
        pairs = [
            text_hash(y, x) if z is None else text_hash(y, x, z)
            for y, x, z in zip(sources, targets, givens, strict=True)
        ]
        named = (p if g is None else text_hash(g) for p, g in zip(pairs, groups, strict=True))
        sizes = {side: np.fromiter(map(len, texts), np.uint32) for side, texts in sides.items()}
        wordings = {side: [*map(wording, texts)] for side, texts in sides.items()}
        return cls(
            options,
            {side: np.fromiter(map(wording_key, own), np.uint64) for side, own in wordings.items()},
            np.array(pairs, np.uint64),
            np.fromiter(named, np.uint64),
            sizes["target"],
            sizes["source"] + sizes.get("given", np.uint32(0)),
            batch["skip_code"].to_numpy().copy(),
            sketch_pairs(wordings, templates),
            Groups(np.empty(0, np.uint64), *np.empty((2, 0), np.uint8)),
            templates,
        )

    @classmethod
    def joined(
        cls, parts: Sequence["Profile"], join: Callable[[list[Any]], Any] = np.concatenate
    ) -> Self:
        # A batch of unreadable rows alone has no given texts.
        sides = max((part.text_keys for part in parts), key=len)
        keys = {s: join([p.text_keys.get(s, p.pair_hashes) for p in parts]) for s in sides}
        arrays = {f.name: join([getattr(p, f.name) for p in parts]) for f in fields(cls)[2:-2]}
        groups = Groups(*(join([*own]) for own in zip(*(p.groups for p in parts), strict=True)))
        return cls(parts[0].options, keys, groups=groups, templates=parts[0].templates, **arrays)

    def select(self, rows: NDArray[Any]) -> Self:
        return self.joined([self], lambda parts: parts[0][rows])

    def __len__(self) -> int:
        return len(self.skip_codes)

    @property
    def independent_hashes(self) -> Keys:
        """Equal within a user's group; and, for rows that have none, within what is joined."""
        return np.where(self.group_hashes == self.pair_hashes, self.groups.units, self.group_hashes)

    @property
    def earlier_copies(self) -> NDArray[np.intp]:
        """How many usable rows before each usable one hold its pair."""
        return occurrences(np.where(self.usable, self.pair_hashes, 0))

    @property
    def copies_a_rare_pair(self) -> float:
        """How often a usable pair that is not frequent occurs, on average."""
        hashes = self.pair_hashes[self.usable & ~self.groups.is_frequent("near_copy")]
        return len(hashes) / len(np.unique(hashes)) if len(hashes) else 1.0

    @property
    def teaching(self) -> NDArray[np.bool_]:
        """The rows to train on. A pair that is not frequent has at most the usual number of
        copies: it is never scored again, so knowing it better than others can only mislead."""
        is_frequent = self.groups.is_frequent("near_copy") | self.options.labels
        return self.usable & (is_frequent | (self.earlier_copies < round(self.copies_a_rare_pair)))

    @property
    def given(self) -> str | None:
        """The name of Z, if there is one."""
        return (self.options.given_column or "source") if "given" in self.text_keys else None

    @property
    def has_groups(self) -> bool:
        return not np.array_equal(self.group_hashes, self.pair_hashes)

    @property
    def usable(self) -> NDArray[np.bool_]:
        return self.skip_codes == 0

    @property
    def usable_pairs(self) -> int:
        return int(np.count_nonzero(self.usable))

    @property
    def fingerprint(self) -> str:
        """Names the pairs, their order and their groups, whatever format they came in."""
        digest = blake2b(digest_size=6)
        for hashes in (self.pair_hashes, self.group_hashes):
            digest.update(hashes.astype("<u8", copy=False).data)
        return digest.hexdigest()


def skip_code(reason: str | None) -> int:
    return SKIP_REASONS.index(reason) + 1 if reason else 0


def count_skips(codes: NDArray[np.uint8]) -> dict[str, int]:
    counts = {reason: np.count_nonzero(codes == skip_code(reason)) for reason in SKIP_REASONS}
    return {reason: int(count) for reason, count in counts.items() if count}
