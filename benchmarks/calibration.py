"""The estimate against the truth, on text whose mutual information is known exactly.

Runs are kept under --out, so a stopped benchmark continues, and cases can run side by side.
After a change to the package or its recipes, they are trained afresh.
"""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from common import of_this_code, parser_for, read_split, show
from matplotlib.figure import Figure

import textmi
from textmi.families.synthetic.generator import Generator
from textmi.families.synthetic.markov import MarkovSummary
from textmi.families.synthetic.planted import PlantedBits
from textmi.families.synthetic.topic import HiddenTopic
from textmi.families.synthetic.translation import NoisyTranslation

VALID_PAIRS, TEST_PAIRS = 1000, 5000


class Case(NamedTuple):
    family: Callable[[Path], Generator]
    train_pairs: int = 30_000
    copies: int = 1


def planted(code_words: int) -> Callable[[Path], Generator]:
    def family(data: Path) -> Generator:
        sources, targets = zip(*read_split(data / "multi30k", "train"), strict=True)
        return PlantedBits(sources, targets, code_words)

    return family


CASES = {
    "planted-0": Case(planted(0), 15_000),
    "planted-0-copies": Case(planted(0), 5000, copies=3),
    "planted-20": Case(planted(5), 15_000),
    "topic": Case(lambda _: HiddenTopic()),
    # This family is kept out of all tuning. Run it only on a finished recipe.
    "summary": Case(lambda _: MarkovSummary()),
    "translation": Case(lambda _: NoisyTranslation()),
    "translation-long": Case(lambda _: NoisyTranslation(300, range(8, 11))),
    "translation-longest": Case(lambda _: NoisyTranslation(300, range(14, 18))),
}


def measure(name: str, recipe: str, data: Path, out: Path) -> dict[str, Any]:
    case = CASES[name]
    family = case.family(data)
    pairs = family.sample(TEST_PAIRS + VALID_PAIRS + case.train_pairs, np.random.default_rng(1))
    test, valid = pairs[:TEST_PAIRS], pairs[TEST_PAIRS : -case.train_pairs]
    estimate = textmi.train(
        pairs[-case.train_pairs :] * case.copies,
        valid=valid,
        test=test,
        config=recipe,
        out=out / f"{name}-{recipe}",
        resume=True,
    ).estimate
    return {
        "case": name,
        "recipe": recipe,
        "true_bits": family.mi_bits,
        "exact_on_test_bits": float(np.mean([b.pmi_bits for b in family.token_bits(test) if b])),
        "mi_bits": estimate.mi_bits,
        "error_bits": estimate.mi_bits - family.mi_bits,
        "h_x_bits": estimate.h_x_bits,
        "h_x_given_y_bits": estimate.h_x_given_y_bits,
    }


def draw(rows: Sequence[dict[str, Any]], path: Path) -> None:
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    whole, errors = figure.subplots(1, 2)
    truths = np.linspace(0, 1.05 * max(1, *(row["true_bits"] for row in rows)), 200)
    whole.plot(truths, truths, color="0.6", linewidth=1, label="the truth")
    label = f"contrastive ceiling, {TEST_PAIRS:,} pairs"
    whole.axhline(math.log2(TEST_PAIRS), color="0.3", linestyle=":", label=label)
    band = np.maximum(0.5, 0.02 * truths)
    errors.fill_between(truths, -band, band, color="0.9", label="within 2% or 0.5 bit")
    for recipe, marker in zip(dict.fromkeys(r["recipe"] for r in rows), "ox+s", strict=False):
        true_bits, found = np.array(
            [(row["true_bits"], row["mi_bits"]) for row in rows if row["recipe"] == recipe]
        ).T
        whole.plot(true_bits, found, marker, label=recipe)
        errors.plot(true_bits, found - true_bits, marker)
    for axes, heading in ((whole, "Estimate, bits"), (errors, "Estimate minus truth, bits")):
        axes.set(xlabel="True mutual information, bits", ylabel=heading)
        axes.legend(frameon=False, loc="upper left")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = parser_for(__doc__, CASES)
    parser.add_argument("--recipes", nargs="+", default=["default", "shared"])
    parser.add_argument("--out", type=Path, default=Path("checkpoints/calibration"))
    parser.add_argument("--plot", type=Path, metavar="FILE")
    arguments = parser.parse_args()
    out = of_this_code(arguments.out)
    rows = [
        measure(name, recipe, arguments.data, out)
        for name in arguments.cases or CASES
        for recipe in arguments.recipes
    ]
    if arguments.plot:
        draw(rows, arguments.plot)
    show(rows, arguments.json)


if __name__ == "__main__":
    main()
