"""Making the splits that were not given. A group, or linked pairs, stay on one side."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from textmi.data.corpus import subset, with_skips
from textmi.data.profile import Profile, survey
from textmi.errors import TextmiError, option
from textmi.io.rows import Reader
from textmi.training.config import Config

MIN_HELDOUT_PAIRS = 2


def shuffle_keys(hashes: NDArray[np.uint64], seed: int) -> NDArray[np.uint64]:
    """A seeded order of hashes that does not depend on the order of the rows."""
    mask, odd = np.random.SeedSequence(seed).generate_state(2, np.uint64)
    return (hashes ^ mask) * (odd | np.uint64(1))


def complete_splits(given: Mapping[str, Reader], config: Config) -> dict[str, Reader]:
    """`train`, `valid` and `test`, with the missing ones taken out of `train`."""
    missing = [name for name in ("test", "valid") if name not in given]
    if not missing:
        return dict(given)
    corpus = given["train"]
    facts = survey(corpus)
    wanted_pairs = min(config.heldout_max_pairs, round(config.heldout_share * facts.usable.sum()))
    keys = shuffle_keys(facts.independent_hashes, config.split_seed)
    remaining = np.ones(len(facts), bool)
    chosen = {}
    for still_to_make, name in zip(range(len(missing), 0, -1), missing, strict=True):
        ordered = np.sort(keys[remaining & facts.usable])
        distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
        if len(distinct) <= still_to_make:
            raise TextmiError(
                f"{corpus.name} has too few distinct pairs or groups to split into training, "
                f"validation and test. Give more, choose a finer {option('group')}, or pass "
                f"{option('valid')} and {option('test')}."
            )
        last = ordered[min(max(wanted_pairs, MIN_HELDOUT_PAIRS), len(ordered)) - 1]
        last = min(last, distinct[-1 - still_to_make])  # leave a group for each later split
        chosen[name] = remaining & facts.usable & (keys <= last)
        remaining &= ~chosen[name]
    corpus = with_skips(corpus, _leaked_copies(facts, remaining, chosen), "copy_across_splits")
    made = {
        name: subset(corpus, rows, f"the {name} split of {corpus.name}")
        for name, rows in chosen.items()
    }
    return {**given, "train": subset(corpus, remaining), **made}


def _leaked_copies(
    facts: Profile, train: NDArray[np.bool_], heldout: Mapping[str, NDArray[np.bool_]]
) -> NDArray[np.bool_]:
    """Held-out rows linked to one in another split, as when two talks both end in "Thank you".

    Joining such groups instead would chain most of a corpus into one.
    """
    leaked = np.zeros(len(facts), bool)
    if not facts.has_groups:
        return leaked
    earlier = train.copy()
    for rows in reversed(list(heldout.values())):
        leaked[rows] = np.isin(facts.links.units[rows], facts.links.units[earlier])
        earlier |= rows
    return leaked
