"""Single scores that other filters use, on each kind of known noise."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import multi30k
import numpy as np
from common import of_this_code, parser_for, read_split, show
from filtering import chance_of_outscoring, cosines
from noise import KINDS, add_noise
from numpy.typing import NDArray

import textmi
from textmi.scorer import Pair

Scores = NDArray[np.float64]


def noisy_multi30k(data: Path, splits: Sequence[str], share: float) -> tuple[list[Pair], list[str]]:
    german, french = (
        [pair for split in splits for pair in read_split(data / "multi30k", split, (side, "en"))]
        for side in ("de", "fr")
    )
    return add_noise(german, share, KINDS, [text for text, _ in french])


def dual_cross_entropy(run: textmi.Run, pairs: list[Pair]) -> Scores:
    """Junczys-Dowmunt's score: both directions should be cheap, and equally so, per token."""
    directions = {run.path: pairs, run.path / "repeats" / "reverse": [(x, y) for y, x in pairs]}
    records = (textmi.load(path).score(texts).to_pandas() for path, texts in directions.items())
    forth, back = (
        (found["h_x_given_y_bits"] / found["tokens"]).to_numpy(float) for found in records
    )
    return -(abs(forth - back) + (forth + back) / 2)


def peers(data: Path, out: Path) -> Iterator[dict[str, Any]]:
    """The chance that a clean pair outscores a noisy one (the area under the ROC curve)."""
    pairs, labels = noisy_multi30k(data, ["valid", "test"], 0.5)
    clean_run = multi30k.trained(data, out, "all")
    length_ratios = np.log([len(target) / len(source) for source, target in pairs])
    filters = {
        "PMI, trained on clean pairs": clean_run.score(pairs).pmi_bits,
        "dual cross-entropy, trained on clean pairs": dual_cross_entropy(clean_run, pairs),
        "length ratio": -abs(length_ratios - np.median(length_ratios)),
        "LaBSE's cosine": cosines(pairs),
    }
    kinds = np.array(labels)
    for name, scores in filters.items():
        areas = {k: chance_of_outscoring(scores[kinds == ""], scores[kinds == k]) for k in KINDS}
        yield {"case": name, **areas}


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("--out", type=Path, default=multi30k.OUT, help="keeps the runs")
    arguments = parser.parse_args()
    show(list(peers(arguments.data, of_this_code(arguments.out))), arguments.json)
