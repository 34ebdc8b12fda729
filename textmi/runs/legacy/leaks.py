"""Leaks from the training of a run of formats 1 to 3, found by what it stored.

Format 3 sketched each whole wording, templates and all, with every number as one. Formats 1 and 2
have no sketches, and did not record what was frequent.
"""

import re

import numpy as np
import pyarrow as pa

from textmi.data import leaks
from textmi.data.corpus import Corpus
from textmi.data.groups import SIDES, Rows, most_rows_joined
from textmi.data.near_copies import Sketches, has_near_copy, sketch, without_frequent
from textmi.data.profile import Profile
from textmi.data.sketching import side_wordings

_NUMBER = re.compile(r"\d+")


def find_leaks(heldout: Corpus, seen: leaks.Seen) -> Rows:
    """Marks the rows that leak from a run of any format, which its keys tell apart."""
    if "particular_sketches" in seen:
        return leaks.find_leaks(heldout, seen)
    profile = heldout.profile
    seen = {**_frequent_keys(profile), **seen}
    leaked, undecided = leaks.exact_leaks(profile, seen)
    if len(seen.get("sketches", ())) and undecided.any():
        frequent = [leaks.among(profile.text_keys[s], seen[f"frequent_{s}_keys"]) for s in SIDES]
        sketches = np.concatenate([_whole_sketches(batch) for batch in heldout.batches()])
        compared = without_frequent(sketches, *frequent)[undecided]
        leaked[undecided] = has_near_copy(compared, seen["sketches"])
    return leaked


def _frequent_keys(heldout: Profile) -> leaks.Seen:
    """Returns what is frequent among the scored pairs, which stands in for a missing record."""
    limit, frequent = most_rows_joined(heldout.usable_pairs), {}
    for side, keys in heldout.text_keys.items():
        distinct, counts = np.unique(keys[heldout.usable], return_counts=True)
        are_labels = side == "target" and heldout.options.labels
        frequent[f"frequent_{side}_keys"] = distinct[(counts > limit) | are_labels]
    return frequent


def _whole_sketches(batch: pa.RecordBatch) -> Sketches:
    by_side = [
        sketch([_NUMBER.sub("0", wording).encode() for wording in wordings])
        for wordings in side_wordings(batch).values()
    ]
    return np.stack(by_side, axis=2)
