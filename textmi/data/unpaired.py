"""Texts with no source, which both roles may learn from."""

from collections.abc import Iterator, Mapping

import numpy as np

from textmi.data.corpus import subset
from textmi.data.profile import survey
from textmi.errors import TextmiError
from textmi.io.rows import Reader, Row, View


def extra_targets(texts: Reader, splits: Mapping[str, Reader]) -> Reader:
    """Its lines as targets with an empty source, but for those that any split already holds."""
    given = "" if any(survey(corpus).given for corpus in splits.values()) else None

    def rows() -> Iterator[Row]:
        for row in texts:
            if text := row.target or row.source:
                yield Row("", text, row.line, given=given)

    unpaired = View(texts, rows)
    # A held-out source counts too: a related text is often both a source and a target.
    held = [
        keys
        for name, corpus in splits.items()
        for side, keys in survey(corpus).text_keys.items()
        if name != "train" or side == "target"
    ]
    is_new = ~np.isin(survey(unpaired).text_keys["target"], np.concatenate(held))
    if not is_new.any():
        raise TextmiError(f"Every text of {texts.name} is already in the corpus. Give other text.")
    return subset(unpaired, is_new)
