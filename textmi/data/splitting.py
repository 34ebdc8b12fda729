"""Making the splits that were not given. A group stays on one side."""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from textmi.data.corpus import Corpus
from textmi.data.groups import least_of_each, numbered
from textmi.data.profile import Profile
from textmi.errors import TextmiError, option
from textmi.io.rows import Reader, Row, View

MIN_HELDOUT_PAIRS = 2


def shuffle_keys(hashes: NDArray[np.uint64], seed: int) -> NDArray[np.uint64]:
    """A seeded order of hashes that does not depend on the order of the rows."""
    mask, odd = np.random.SeedSequence(seed).generate_state(2, np.uint64)
    return (hashes ^ mask) * (odd | np.uint64(1))


def complete_splits(
    given: Mapping[str, Corpus], seed: int, heldout_share: float, heldout_max_pairs: int
) -> dict[str, Corpus]:
    """`train`, `valid` and `test`, with the missing ones taken out of `train`."""
    missing = [name for name in ("test", "valid") if name not in given]
    if not missing:
        return dict(given)
    corpus = given["train"]
    profile = corpus.profile
    wanted_pairs = min(heldout_max_pairs, round(heldout_share * profile.usable.sum()))
    keys = _split_keys(profile, seed)
    remaining = np.ones(len(profile), bool)
    chosen = {}
    for still_to_make, name in zip(range(len(missing), 0, -1), missing, strict=True):
        ordered = np.sort(keys[remaining & profile.usable])
        distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
        if len(distinct) <= still_to_make:
            raise TextmiError(
                f"{corpus.name} has too few distinct pairs or groups to split into training, "
                f"validation and test. Give more, choose a finer {option('group')}, or pass "
                f"{option('valid')} and {option('test')}."
            )
        last = ordered[min(max(wanted_pairs, MIN_HELDOUT_PAIRS), len(ordered)) - 1]
        last = min(last, distinct[-1 - still_to_make])  # leave a group for each later split
        chosen[name] = remaining & profile.usable & (keys <= last)
        remaining &= ~chosen[name]
    made = {
        name: corpus.subset(rows, f"the {name} split of {corpus.name}").checked()
        for name, rows in chosen.items()
    }
    return {**given, "train": corpus.subset(remaining), **made}


def _split_keys(profile: Profile, seed: int) -> NDArray[np.uint64]:
    """Equal within a group. They come from the targets, so any source gets the same split.

    The rows of a frequent target are spread evenly, so each split gets its share of them.
    """
    units, named = profile.groups.units, profile.group_hashes != profile.pair_hashes
    _, first, unit = np.unique(units, return_index=True, return_inverse=True)
    keys = numbered(shuffle_keys(least_of_each(units, profile.text_keys["target"]), seed))
    return np.where(named, shuffle_keys(profile.group_hashes, seed), keys[first][unit])


def extra_targets(texts: Reader, splits: Mapping[str, Corpus]) -> Corpus:
    """Its lines as targets with an empty source, but for those that any split already holds."""
    given = "" if any(corpus.profile.given for corpus in splits.values()) else None

    def rows() -> Iterator[Row]:
        for row in texts:
            if text := row.target or row.source:
                yield Row("", text, row.line, given=given)

    unpaired = Corpus.read(View(texts, rows))
    # A held-out source counts too: a related text is often both a source and a target.
    held = [
        keys
        for name, corpus in splits.items()
        for side, keys in corpus.profile.text_keys.items()
        if name != "train" or side == "target"
    ]
    is_new = ~np.isin(unpaired.profile.text_keys["target"], np.concatenate(held))
    if not is_new.any():
        raise TextmiError(f"Every text of {texts.name} is already in the corpus. Give other text.")
    return unpaired.subset(is_new)
