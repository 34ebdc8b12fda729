"""How many pairs of real corpora are joined or leak, and a sample of the groups to read."""

import sys

import numpy as np
from common import as_corpus, parser_for, read_split, show

from textmi.data.groups import REASONS
from textmi.data.leaks import find_leaks, training_hashes

SAMPLE_GROUPS = 20

if __name__ == "__main__":
    arguments = parser_for(__doc__).parse_args()
    rows, rng = [], np.random.default_rng(0)
    for name in ("multi30k", "iwslt14"):
        pairs, tested = (read_split(arguments.data / name, split) for split in ("train", "test"))
        train = as_corpus(pairs).profile
        units, counts = train.groups.units, train.groups.counts
        leaks = find_leaks(as_corpus(tested), training_hashes(train))
        sizes = {"joined": sum(counts.values()), "by_likeness": counts["near_copy"]}
        rows.append({"corpus": name, "pairs": len(pairs), **sizes, "leaked": int(leaks.sum())})
        alike = np.unique(units[train.groups.reasons == REASONS.index("near_copy")])
        for unit in rng.choice(alike, SAMPLE_GROUPS, replace=False):
            targets = (pairs[row][1] for row in np.flatnonzero(units == unit)[:3])
            print(*targets, sep="\n", end="\n\n", file=sys.stderr)
    show(rows, arguments.json)
