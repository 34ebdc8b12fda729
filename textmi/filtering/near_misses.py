"""How many near misses a corpus holds, judged by the pairs whose numbers give them away.

A crawl has been through other filters, so the noise that is left is milder than any spoiled copy.
The mixture ranks it well, and counts almost none of it.
"""

import numpy as np
from numpy.typing import NDArray

from textmi.filtering.signals.gains import Signals

USUAL_CONFLICT_SHARE = 0.05
"""Good translations convert units and dates: 4% of TICO-19's numbered pairs, and 5% of TED's."""
TELLING_SHARE = 0.5
"""Of near misses with numbers, those taken to show a conflict. Tuned on ParaCrawl's release 3."""
PRIOR_PAIRS = 100
MAX_SHARE = 0.5


def near_miss_share(given: Signals, goodness: NDArray[np.float64]) -> float:
    """`goodness` is each pair's chance of being good, whatever its numbers."""
    numbered = goodness @ given["has_numbers"]
    conflicts = goodness @ (given["numbers.conflicts"] < 0) / (numbered + PRIOR_PAIRS)
    return float(np.clip((conflicts - USUAL_CONFLICT_SHARE) / TELLING_SHARE, 0, MAX_SHARE))
