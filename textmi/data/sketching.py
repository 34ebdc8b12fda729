"""Sketches of what is particular to each pair: its wording, without the corpus's templates."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from textmi.data.groups import SIDES, wording, wording_key
from textmi.data.near_copies import Sketches, sketch, sketch_of_keys
from textmi.data.templates import Template, find_template, without_template

Templates = Mapping[str, Template]
"""One for each of SIDES."""
TEMPLATE_BYTES = 0.5
"""The least that a template adds to the mean text, as 10 bytes do in a twentieth of the texts."""
SAMPLE_ROWS, SAMPLE_BYTES = 10_000, 4_000_000
"""The most of one side that its template is learned from."""
LEAST_PARTICULAR_BYTES = 8
"""Shorter texts, such as 512+707 and 512+708, are alike by chance. They must be equal."""


def find_templates(
    batches: Callable[[], Iterable[pa.RecordBatch]], least_mean_bytes: float = TEMPLATE_BYTES
) -> Templates:
    """Finds each side's template, in a random sample of rows."""
    rows, size_bytes = 0, dict.fromkeys(SIDES, 0)
    for batch in batches():
        is_usable = batch["skip_code"].to_numpy() == 0
        rows += int(is_usable.sum())
        for side in SIDES:
            size_bytes[side] += int(pc.binary_length(batch[side]).to_numpy()[is_usable].sum())
    chances = {
        side: min(1, SAMPLE_ROWS / max(rows, 1), SAMPLE_BYTES / max(size_bytes[side], 1))
        for side in SIDES
    }
    # Each text counts once, since a text that is frequent as a whole is no template.
    samples: dict[str, set[str]] = {side: set() for side in SIDES}
    rng = np.random.default_rng(0)
    for batch in batches():
        draws = np.where(batch["skip_code"].to_numpy() == 0, rng.random(len(batch)), 1)
        for side in SIDES:
            drawn = batch[side].filter(draws < chances[side])
            samples[side].update(map(wording, drawn.to_pylist()))
    return {side: find_template(list(samples[side]), least_mean_bytes) for side in SIDES}


def sketch_pairs(wordings: Mapping[str, Sequence[str]], templates: Templates) -> Sketches:
    return np.stack([_sketch_side(wordings[side], templates[side]) for side in SIDES], axis=2)


def side_wordings(batch: pa.RecordBatch) -> dict[str, list[str]]:
    return {side: list(map(wording, batch[side].to_pylist())) for side in SIDES}


def _sketch_side(wordings: Sequence[str], template: Template) -> NDArray[np.uint8]:
    particular = without_template(wordings, template)
    sketches = sketch(particular)
    short = [row for row, text in enumerate(particular) if len(text) < LEAST_PARTICULAR_BYTES]
    keys = np.fromiter((wording_key(wordings[row]) for row in short), np.uint64)
    sketches[short] = sketch_of_keys(keys)
    return sketches
