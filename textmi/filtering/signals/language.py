"""Whether each side is in the language that most of that side is in."""

from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from textmi.filtering.signals.gains import Signals, named
from textmi.scorer import Pair

NO_LANGUAGE = "zxx"
READ_CHARACTERS = 500
STEADY_SHARE = 0.6


@cache
def _identifier() -> Any:
    """Our own, since a caller may have narrowed the library's shared one to a few languages."""
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE)


def majority_language(texts: Sequence[str]) -> str:
    return _commonest(texts)[0]


def steady_language(texts: Sequence[str]) -> str | None:
    """None where the identifier wavers, as over a language that it lacks."""
    language, count = _commonest(texts)
    return language if count >= STEADY_SHARE * len(texts) else None


def _commonest(texts: Sequence[str]) -> tuple[str, int]:
    found = Counter(_identifier().classify(text[:READ_CHARACTERS])[0] for text in texts)
    return found.most_common(1)[0]


def language_signals(pairs: Sequence[Pair], languages: Sequence[str | None]) -> Signals:
    found: Signals = {}
    for side, name in enumerate(("source_language", "target_language")):
        if language := languages[side]:
            margins = [_margins(pair[side][:READ_CHARACTERS], language) for pair in pairs]
            found |= named(name, ("margin", "per_character"), margins)
    return found


@lru_cache(maxsize=1 << 14)
def _margins(text: str, language: str) -> tuple[float, float]:
    """How many nats less likely that language is than the likeliest."""
    ranked = _identifier().rank(text)
    margin = dict(ranked)[language] - ranked[0][1]
    return margin, margin / np.sqrt(len(text))
