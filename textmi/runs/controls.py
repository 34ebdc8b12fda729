"""What a control may keep of the run that it checks."""

from collections.abc import Mapping

import numpy as np

from textmi.data.corpus import Corpus

MAX_UNLIKE_SHARE = 0.02


def can_reuse_marginal(real: Mapping[str, Corpus], control: Mapping[str, Corpus]) -> bool:
    """Says whether the real splits taught q(X) what the control's splits would.

    Training drops some copies of a pair, and once they are re-paired they are no longer copies.
    Where there are many, the control's q(X|Y) would learn from more rows than that q(X) did.
    """
    if "train" not in real:
        return False
    for name, corpus in real.items():
        targets = corpus.profile.text_keys["target"]
        if not np.array_equal(targets, control[name].profile.text_keys["target"]):
            return False
    is_unlike = real["train"].profile.teaching != control["train"].profile.teaching
    return bool(is_unlike.mean() <= MAX_UNLIKE_SHARE)
