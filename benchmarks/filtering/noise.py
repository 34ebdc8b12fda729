"""Adding the kinds of noise that crawled corpora hold."""

from collections.abc import Sequence

import numpy as np
import regex

from textmi.scorer import Pair

KINDS = ("misaligned", "neighbouring", "truncated", "copied", "wrong-language")


def add_noise(
    pairs: Sequence[Pair], share: float, kinds: Sequence[str] = KINDS[:1], other: Sequence[str] = ()
) -> tuple[list[Pair], list[str]]:
    """Returns the pairs and each one's kind of noise, or "". `other` is a third language."""
    chosen = np.random.default_rng(0).permutation(len(pairs))[: round(share * len(pairs))]
    noisy, labels = list(pairs), [""] * len(pairs)
    for place, row in enumerate(chosen):
        labels[row] = kinds[place % len(kinds)]
        source, target = pairs[row]
        match labels[row]:
            case "misaligned":
                target = pairs[chosen[place - 1]][1]
            case "neighbouring":
                target = pairs[row - 1][1]
            case "truncated":
                words = target.split()
                target = " ".join(words[: max(1, len(words) // 2)])
                if regex.search(r"\p{Han}", pairs[row][1]):  # written without spaces
                    target = pairs[row][1][: max(1, len(pairs[row][1]) // 2)]
            case "copied":
                target = source
            case "wrong-language":
                target = other[row]
        noisy[row] = source, target
    return noisy, labels
