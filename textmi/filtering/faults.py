"""The kinds of noise: how each is imitated, and which signals may speak of it."""

from typing import NamedTuple

from textmi.filtering.spoiling import Spoiler, Way

SOURCE, TARGET = 0, 1
_OF_ANY_PAIR = ("network", "target_words", "encoder.cosine", "encoder.target")
_OF_MEANING = (*_OF_ANY_PAIR, "source_words", "encoder.source", "names", "signs", "numbers")


class Fault(NamedTuple):
    reason: str
    way: Way
    sides: tuple[int, ...]
    """Those that are spoiled, in turn."""
    signals: tuple[str, ...]
    """How their names start."""
    max_share: float = 1.0

    @property
    def is_of_meaning(self) -> bool:
        """Whether its copies must go through the models, which is slow."""
        return "network" in self.signals

    @property
    def is_subtle(self) -> bool:
        """Whether good pairs often look like its milder copies."""
        return self.reason not in ("low_pmi", "target_incomplete", "source_incomplete")


OF_ANY_CORPUS = (Fault("low_pmi", Spoiler.unrelated, (SOURCE,), _OF_ANY_PAIR),)
"""A summary or an answer need not match its source's length, numbers or language, nor cover it."""
OF_TRANSLATIONS = (
    Fault("low_pmi", Spoiler.unrelated, (SOURCE,), (*_OF_MEANING, "length")),
    Fault("near_miss", Spoiler.neighbour, (SOURCE, TARGET), (*_OF_MEANING, "length")),
    # Free translations look like these, so left to itself this fault would claim them all.
    Fault("near_miss", Spoiler.half_replaced, (SOURCE, TARGET), (*_OF_MEANING, "length"), 0.005),
    Fault("target_incomplete", Spoiler.cut, (TARGET,), (*_OF_MEANING, "target_length")),
    Fault("target_incomplete", Spoiler.joined, (TARGET,), (*_OF_MEANING, "target_length")),
    Fault("source_incomplete", Spoiler.cut, (SOURCE,), (*_OF_MEANING, "source_length")),
    Fault("source_incomplete", Spoiler.joined, (SOURCE,), (*_OF_MEANING, "source_length")),
    Fault("numbers_differ", Spoiler.renumbered, (SOURCE, TARGET), ("numbers",)),
    Fault("source_language", Spoiler.other_language, (SOURCE,), ("source_language",)),
    Fault("target_language", Spoiler.other_language, (TARGET,), ("target_language",)),
    Fault("copy", Spoiler.copied, (SOURCE, TARGET), ("copy",)),
)
