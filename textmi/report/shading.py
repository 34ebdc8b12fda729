"""Targets whose words are shaded by the bits that the source saves, for a report or a notebook."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textmi.display import printable
from textmi.estimate.words import Word
from textmi.report import BLUE, ORANGE, render

SHOWN_WORDS = 120
SHOWN_WORD_CHARACTERS = 80
SHOWN_SOURCE_CHARACTERS = 800
FULL_SHADE_BITS = 12.0
END_MARK = "∎"


class ShownPair(NamedTuple):
    place: str
    """Such as `line 12`."""
    source: str
    given: str | None
    words: list[Word]
    """The last, "", is the end of the sequence."""

    @property
    def summary(self) -> str:
        saved_bits = sum(word.pmi_bits for word in self.words)
        all_bits = sum(word.h_x_bits for word in self.words)
        share = f"{saved_bits / all_bits:z.0%} explained: " if all_bits > 0 else ""
        return f"{share}{saved_bits:+.1f} of {all_bits:.1f} bits"


@dataclass(frozen=True, repr=False)
class ShadedPairs:
    """It shows itself in a notebook, and prints as each word with its bits."""

    sections: Mapping[str, Sequence[ShownPair]]
    """By their headings, which may be empty."""

    def _repr_html_(self) -> str:
        return render(
            "shaded.html",
            sections=self.sections,
            shade=_shade,
            end_mark=END_MARK,
            shown_words=SHOWN_WORDS,
            word_characters=SHOWN_WORD_CHARACTERS,
            source_characters=SHOWN_SOURCE_CHARACTERS,
            full_shade_bits=FULL_SHADE_BITS,
        )

    def __repr__(self) -> str:
        lines = []
        for heading, pairs in self.sections.items():
            lines += [heading] if heading else []
            for pair in pairs:
                words = (f"{word.text or END_MARK} ({word.pmi_bits:+.1f})" for word in pair.words)
                lines += [
                    f"{pair.place}, {pair.summary}",
                    f"  {pair.source}",
                    f"  {' '.join(words)}",
                ]
        return "\n".join(map(printable, lines))


def extreme_rows(
    scores: NDArray[np.float64], count: int
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Gives the highest and the lowest, each from the extreme inwards. NaN is passed over."""
    order = scores.argsort(kind="stable")[: np.count_nonzero(~np.isnan(scores))]
    lower_half, upper_half = np.split(order, [len(order) // 2])
    return upper_half[::-1][:count], lower_half[:count]


def _shade(bits: float) -> str:
    strength = min(1.0, abs(bits) / FULL_SHADE_BITS)
    return f"{BLUE if bits > 0 else ORANGE}{round(140 * strength):02x}"
