"""Whether the pretrained model can use the sources. Where it cannot, reading them only takes time.

Untuned, it scores some targets after their own sources, and after others'. q(X) takes no part, so
the choice cannot follow the estimate.
"""

from collections.abc import Sequence

import numpy as np

from textmi.models.pretrained.casing import CasedFraming
from textmi.models.pretrained.framing import shortened
from textmi.models.pretrained.reading import TargetCosts
from textmi.scorer import Example

LOOK_PAIRS, MAX_PAIRS = 6, 36
TRIED_READ_TOKENS, TRIED_TARGET_TOKENS = 256, 48
MIN_GAIN_SHARE, MIN_FOREIGN_GAIN_SHARE = 0.03, 0.08
"""Of the targets' bits. In a language that it does not know, a model gains about 5% by names,
numbers and length, which the counts find too."""
FOREIGN_CHARACTERS_A_TOKEN = 3.0
"""Its tokeniser cuts such a language finer than this."""
SURE_ERRORS = 2.5


def uses_sources(model: TargetCosts, framing: CasedFraming, examples: Sequence[Example]) -> bool:
    """Try a few examples at a time, until the answer is plain. They must be in a random order."""
    examples = examples[:MAX_PAIRS]
    characters = sum(len(example.source) for example in examples)
    tokens = sum(len(framing.target_ids(Example("", e.source))) - 1 for e in examples)
    is_foreign = characters < FOREIGN_CHARACTERS_A_TOKEN * tokens
    min_gain_share = MIN_FOREIGN_GAIN_SHARE if is_foreign else MIN_GAIN_SHARE
    own_bits: list[float] = []
    other_bits: list[float] = []
    for start in range(0, len(examples), LOOK_PAIRS):
        own = list(examples[start : start + LOOK_PAIRS])
        others = [
            example._replace(source=other.source, turns=other.turns)
            for example, other in zip(own, own[1:] + own[:1], strict=True)
        ]
        items = [
            (tuple(shortened(f.informed, TRIED_READ_TOKENS)), tuple(f.target[:TRIED_TARGET_TOKENS]))
            for f in map(framing.frame, own + others)
        ]
        bits = [float(each.sum()) for each in model.bits(items)]
        own_bits += bits[: len(own)]
        other_bits += bits[len(own) :]
        gains = np.subtract(other_bits, own_bits)
        excess = gains.mean() - min_gain_share * np.mean(other_bits)
        error = gains.std() / np.sqrt(max(1, len(gains) - 1))
        if abs(excess) > SURE_ERRORS * error:
            break
    return bool(excess > 0)
