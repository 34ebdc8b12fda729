"""A random sample of a corpus, of whole groups, so that its interval counts them rightly."""

import numpy as np

from textmi.data.groups import Rows
from textmi.data.profile import Profile
from textmi.data.splitting import shuffle_keys

MIN_GROUPS = 2
"""One alone gives no interval."""


def sample_of_groups(profile: Profile, rows: int) -> Rows:
    """Takes groups in a fixed random order, until they hold at least so many usable rows."""
    keys = shuffle_keys(profile.independent_hashes, seed=0)
    distinct, sizes = np.unique(keys[profile.usable], return_counts=True)
    groups = max(MIN_GROUPS, int(np.searchsorted(sizes.cumsum(), rows)) + 1)
    return profile.usable & (keys <= distinct[:groups][-1])
