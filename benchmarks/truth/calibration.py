"""The estimate against the truth, on text whose mutual information is known exactly.

Runs are kept under --out, so a stopped benchmark continues, and cases can run side by side.
After a change to the package or its recipes, they are trained afresh.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

import textmi
from benchmarks.common import of_this_code, parser_for, read_split, show
from textmi.scorer import Example
from textmi.synthetic.markov import MarkovSummary
from textmi.synthetic.planted import PartlyGiven, PlantedBits, SharedName, SumOfBoth
from textmi.synthetic.topic import HiddenTopic
from textmi.synthetic.translation import NoisyTranslation

VALID_PAIRS, TEST_PAIRS = 1000, 5000


class Truth(Protocol):
    @property
    def mi_bits(self) -> float: ...

    def sample(self, pairs: int, rng: np.random.Generator) -> Sequence[Sequence[str | None]]: ...


class Case(NamedTuple):
    truth: Callable[[Path], Truth]
    train_pairs: int = 30_000
    copies: int = 1
    tuned_on: bool = True
    """If not, run it only on a finished recipe, and change nothing for its sake."""


def captions(data: Path) -> tuple[Sequence[str], ...]:
    """In German, English and French."""
    return tuple(
        [text for text, _ in read_split(data / "multi30k", "train", (language, "en"))]
        for language in ("de", "en", "fr")
    )


def planted(code_words: int) -> Callable[[Path], Truth]:
    return lambda data: PlantedBits(captions(data)[0], captions(data)[1], code_words)


CASES = {
    "planted-0": Case(planted(0), 15_000),
    "planted-0-copies": Case(planted(0), 5000, copies=3),
    "planted-0-five-copies": Case(planted(0), 3000, copies=5),
    "planted-20": Case(planted(5), 15_000),
    "topic": Case(lambda _: HiddenTopic()),
    "summary": Case(lambda _: MarkovSummary(), tuned_on=False),
    "translation": Case(lambda _: NoisyTranslation()),
    "translation-long": Case(lambda _: NoisyTranslation(300, range(8, 11))),
    "translation-longest": Case(lambda _: NoisyTranslation(300, range(14, 18))),
    "name": Case(
        lambda data: SharedName(captions(data)[0], captions(data)[1]), 6000, tuned_on=False
    ),
    "given-half": Case(lambda data: PartlyGiven(captions(data), 2), 6000),
    "given-all": Case(lambda data: PartlyGiven(captions(data), 4), 6000),
    "given-all-large": Case(lambda data: PartlyGiven(captions(data), 4), 23_000, tuned_on=False),
    "given-sum": Case(lambda data: SumOfBoth(captions(data)), 6000),
}


def measure(
    name: str, recipe: str, seed: int, test_pairs: int, data: Path, out: Path
) -> dict[str, Any]:
    case = CASES[name]
    truth = case.truth(data)
    sample = truth.sample(TEST_PAIRS + VALID_PAIRS + case.train_pairs, np.random.default_rng(1))
    rows = [dict(zip(Example._fields, texts, strict=False)) for texts in sample]
    estimate = textmi.train(
        rows[-case.train_pairs :] * case.copies,
        valid=rows[TEST_PAIRS : -case.train_pairs],
        test=rows[: min(test_pairs, TEST_PAIRS)],
        given_column="given" if "given" in rows[0] else None,
        config=recipe,
        seed=seed,
        out=out / f"{name}-{Path(recipe).stem}-{seed}-{test_pairs}",
        resume=True,
    ).estimate
    return {
        "case": name,
        "recipe": recipe,
        "seed": seed,
        "tuned_on": case.tuned_on,
        "true_bits": truth.mi_bits,
        "mi_bits": estimate.mi_bits,
        "ci95_bits": estimate.ci95_bits,
        "error_bits": estimate.mi_bits - truth.mi_bits,
        "h_x_bits": estimate.h_x_bits,
        "h_x_given_y_bits": estimate.h_x_given_y_bits,
    }


def main() -> None:
    parser = parser_for(__doc__, CASES)
    parser.add_argument("--recipes", nargs="+", default=["lstm"])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--test-pairs", type=int, default=TEST_PAIRS, help="score only so many")
    parser.add_argument("--out", type=Path, default=Path("checkpoints/calibration"))
    arguments = parser.parse_args()
    out = of_this_code(arguments.out)
    rows = [
        measure(name, recipe, seed, arguments.test_pairs, arguments.data, out)
        for name in arguments.cases or CASES
        for recipe in arguments.recipes
        for seed in range(arguments.seeds)
    ]
    show(rows, arguments.json)


if __name__ == "__main__":
    main()
