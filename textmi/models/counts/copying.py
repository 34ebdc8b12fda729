"""What can be copied: the target's own earlier tokens, and those of a text that is read."""

import numpy as np

from textmi.models.counts.arrays import Floats, Ints, Ragged, log1p, spans
from textmi.models.counts.candidates import Candidates, Clues, Entries

DEPTHS = (1, 2, 4, 8)
"""A position matches a step at depth d if the d tokens before each are the same."""
OWN_WINDOW_TOKENS, READ_WINDOW_TOKENS = 256, 1024
"""A step looks no further, so that long texts cost in proportion to their length."""
RECENT_TOKENS = 20
RARE_USES = 2


def own_clues(targets: Ragged, frequencies: Ints) -> Clues:
    """A name is new only once, so a rare token is a candidate again for a while."""
    reach = targets.places.clip(max=OWN_WINDOW_TOKENS)
    steps, positions = spans(np.arange(len(reach)) - reach, reach)
    ages = steps - positions
    is_recent_and_rare = (ages <= RECENT_TOKENS) & (
        frequencies[targets.values[positions]] <= RARE_USES
    )
    entries = Entries(steps, targets.values[positions])
    matches = _matches(targets, steps, targets, positions)
    nominations = [entries.where(matches[0] | is_recent_and_rare)]
    # The aligner sees how rare the earlier tokens are even by a useless source, so both roles must.
    log_uses = log1p(frequencies[targets.values])
    by_step = [targets.delayed(log_uses), targets.sums_before(log_uses) / (targets.places + 2)]
    return _clues(targets, entries, nominations, by_step, matches, np.exp(-ages / RECENT_TOKENS))


def read_clues(targets: Ragged, read: Ragged) -> Clues:
    reach = read.lengths.clip(max=READ_WINDOW_TOKENS)[targets.rows]
    steps, positions = spans(read.starts[targets.rows], reach)
    entries = Entries(steps, read.values[positions])
    matches = _matches(targets, steps, read, positions)
    was_copied = np.bincount(steps, entries.tokens == targets.values[steps], len(reach)) > 0
    copied_share = targets.sums_before(was_copied) / (targets.places + 1)
    by_step = [copied_share, targets.delayed(was_copied)]
    return _clues(targets, entries, [entries.where(matches[0])], by_step, matches)


def _matches(targets: Ragged, steps: Ints, text: Ragged, positions: Ints) -> list[np.ndarray]:
    """Return, for each of DEPTHS, whether each step's context is that of its position."""
    matches, matching = [], np.arange(len(steps))
    for depth in DEPTHS:
        is_same = (
            targets.contexts(depth)[steps[matching]] == text.contexts(depth)[positions[matching]]
        )
        matching = matching[is_same]
        matches.append(np.bincount(matching, minlength=len(steps)) > 0)
    return matches


def _clues(
    targets: Ragged,
    entries: Entries,
    nominations: list[Entries],
    by_step: list[Floats],
    matches: list[np.ndarray],
    *weights: Floats,
) -> Clues:
    matched = entries.where(matches[0])
    depths = [match[matches[0]] for match in matches]
    match_counts = [np.log1p(np.bincount(matched.steps, d, len(targets.values))) for d in depths]

    def by_candidate(candidates: Candidates) -> list[Floats]:
        tallies = candidates.tally(entries, np.ones(len(entries.steps)), *weights)
        tallies += candidates.tally(matched, *depths)
        return [log1p(tally) for tally in tallies]

    return Clues(nominations, by_step + match_counts, by_candidate)
