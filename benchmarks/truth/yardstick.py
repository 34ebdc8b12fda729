"""The estimate against the truth on language: sentences from GPT-2, whose bits are known.

Each source is an unrelated sentence, and then some form of the target. Runs are kept under --out,
so a stopped benchmark continues until the package changes.
"""

import random
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch

import textmi
from benchmarks.common import of_this_code, parser_for, show
from benchmarks.truth.sentences import MIN_WORDS, Sentence, sentences
from textmi.runs.stored import StoredRun

SIZES = (300, 1000, 10_000)


class Case(NamedTuple):
    held: Callable[[Sentence, Mapping[str, str]], str]
    """What the source holds of a sentence, given a cipher."""
    known_words: int | None = None
    """How many of the first words can be recovered from that, if not the whole."""


CASES = {
    "plain": Case(lambda sentence, _: sentence.text),
    "capitals": Case(lambda sentence, _: sentence.text.upper()),
    "cipher": Case(lambda sentence, cipher: " ".join(cipher[w] for w in sentence.words) + "."),
    # The mean sentence has ten words. A fixed count gives nothing away about its length.
    "half": Case(lambda sentence, _: " ".join(sentence.words[:MIN_WORDS]), MIN_WORDS),
    "unrelated": Case(lambda *_: "", 0),
}


def measure(name: str, size: int, recipe: str, drawn: list[Sentence], out: Path) -> dict[str, Any]:
    case, targets, others = CASES[name], drawn[0 : 2 * size : 2], drawn[1 : 2 * size : 2]
    words = sorted({word for sentence in targets for word in sentence.words})
    cipher = dict(zip(words, random.Random(0).sample(words, len(words)), strict=True))
    pairs = [
        (f"{other.text} {case.held(target, cipher)}".strip(), target.text)
        for target, other in zip(targets, others, strict=True)
    ]
    started = time.monotonic()
    run = textmi.train(
        pairs, config=recipe, out=out / f"{name}-{size}-{Path(recipe).stem}", resume=True
    )
    # The truth is taken over the rows that were scored, so that little of the error is sampling.
    bits_of = {sentence.text: sentence.bits for sentence in targets}
    scored = StoredRun(run.path, torch.device("cpu")).split("test").examples()
    bits, found = [bits_of[example.target] for example in scored], run.estimate
    true_bits = statistics.fmean(sum(own[: case.known_words]) for own in bits)
    return {
        "case": name,
        "pairs": size,
        "recipe": recipe,
        "true_bits": true_bits,
        "mi_bits": found.mi_bits,
        "error_bits": found.mi_bits - true_bits,
        "true_h_x_bits": statistics.fmean(map(sum, bits)),
        "h_x_bits": found.h_x_bits,
        "h_x_given_y_bits": found.h_x_given_y_bits,
        "minutes": (time.monotonic() - started) / 60,
    }


def main() -> None:
    parser = parser_for(__doc__, CASES)
    parser.add_argument("--recipes", nargs="+", default=["default", "lstm"])
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES)
    parser.add_argument("--out", type=Path, default=Path("checkpoints/yardstick"))
    arguments = parser.parse_args()
    drawn = sentences(2 * max(arguments.sizes), arguments.out / "sentences.jsonl")
    rows = [
        measure(name, size, recipe, drawn, of_this_code(arguments.out))
        for size in arguments.sizes
        for name in arguments.cases or CASES
        for recipe in arguments.recipes
    ]
    errors = {
        f"mean error of {recipe}, bits": statistics.fmean(
            abs(row["error_bits"]) for row in rows if row["recipe"] == recipe
        )
        for recipe in arguments.recipes
    }
    show(rows, arguments.json, **errors)


if __name__ == "__main__":
    main()
