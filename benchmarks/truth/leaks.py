"""A recipe and its own splits, on corpora whose pairs or texts recur."""

import re
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from random import Random

import numpy as np

import textmi
from benchmarks.common import parser_for, read_split, show
from textmi.scorer import Pair
from textmi.synthetic.repeats import FewQuestions, StockPairs

Rng = np.random.Generator
Case = Callable[[list[Pair], Rng], tuple[list[Pair], float]]
"""From unrelated pairs of captions to a corpus and its true value."""
ROWS_A_CLASS = 8
INSTRUCTION = "Read the note below with care, and say which of the two labels suits it: "


def respelled(source: str, target: str) -> Iterable[Pair]:
    """In step with each other, the two sides' spellings would share two real bits."""
    ys, xs = (
        [t, t.lower(), t.replace(" ", "  ", 1), t.rstrip(".") + "!"] for t in (source, target)
    )
    return zip(ys, Random(target).sample(xs, 4), strict=True)


def wordings(text: str, extra: str) -> list[str]:
    return [text, f"{extra} {text}", text.partition(" ")[2] or text]


def recurring(forms: Callable[[str, str], Iterable[Pair]]) -> Case:
    return lambda base, _: ([form for pair in base for form in forms(*pair)], 0.0)


def with_other_word(text: str, rng: Rng) -> str:
    words = text.split()
    words[rng.integers(len(words))] = "".join(rng.choice(list("abcdefghiklmnoprstu"), 5))
    return " ".join(words)


def varied(change: Callable[[str, Rng], str]) -> Case:
    """500 pairs four times each, with every text changed in its own way."""
    return lambda base, rng: ([(change(y, rng), change(x, rng)) for y, x in base[:500] * 4], 0.0)


def generated(truth: StockPairs | FewQuestions, rows: int) -> Case:
    return lambda _, rng: (truth.sample(rows, rng), truth.mi_bits)


def zipf(pairs: int, exponent: float, share: float) -> StockPairs:
    weights = np.arange(1, pairs + 1) ** -exponent
    return StockPairs((share * weights / weights.sum()).tolist())


def english_words(base: list[Pair]) -> list[str]:
    return sorted({word for _, caption in base for word in re.findall(r"\b[a-z]{3,}", caption)})


def recurring_answers(classes: int = 250, answers: str = "word") -> Case:
    """Each source is its class's word and two random ones, and so fixes the class's answer."""

    def case(base: list[Pair], rng: Rng) -> tuple[list[Pair], float]:
        words = english_words(base)
        choices = words if answers == "word" else sorted({caption for _, caption in base})
        if classes > (most := min(len(words), len(choices))):
            raise SystemExit(f"There are words and answers for at most {most} classes.")
        cues, targets = (rng.permutation(texts)[:classes].tolist() for texts in (words, choices))
        pairs = [
            (" ".join([cue, *rng.choice(words, 2)]), target)
            for cue, target in zip(cues, targets, strict=True)
            for _ in range(ROWS_A_CLASS)
        ]
        return [pairs[row] for row in rng.permutation(len(pairs))], float(np.log2(classes))

    return case


def instructed_labels(base: list[Pair], rng: Rng) -> tuple[list[Pair], float]:
    """Random labels for 250 texts, each four times with a number, all behind one instruction."""
    words = english_words(base)
    labelled = [(" ".join(rng.choice(words, 4)), rng.choice(["yes", "no"])) for _ in range(250)]
    return [(f"{INSTRUCTION}{y} #{n}", str(x)) for y, x in labelled for n in range(4)], 0.0


CASES: dict[str, Case] = {
    "stock-30": generated(StockPairs([0.3]), 2000),
    "stock-60": generated(StockPairs([0.6]), 5000),
    "questions": generated(FewQuestions(), 1500),
    "zipf": generated(zipf(50, 1.0, 0.5), 3000),
    "zipf-long-tail": generated(zipf(1000, 1.0, 0.5), 3000),
    "own-number": varied(lambda text, rng: f"{text} {rng.integers(10**6)}"),
    "own-word": varied(with_other_word),
    "respelled": recurring(respelled),
    "reworded-sources": recurring(lambda y, x: ((other, x) for other in wordings(y, "Hier:"))),
    "reworded-targets": recurring(lambda y, x: ((y, other) for other in wordings(x, "Here:"))),
    "recurring-answers": recurring_answers(),
    "instructed-labels": instructed_labels,
}


def main() -> None:
    parser = parser_for(__doc__, CASES)
    parser.add_argument("--config", default="default")
    parser.add_argument("--split-seeds", type=int, default=1, metavar="N")
    parser.add_argument("--classes", type=int, default=250, help="of recurring-answers")
    parser.add_argument("--answers", choices=("word", "sentence"), default="word")
    arguments = parser.parse_args()
    cases = CASES | {"recurring-answers": recurring_answers(arguments.classes, arguments.answers)}
    captions = read_split(arguments.data / "multi30k", "train")
    base = [(captions[n][0], captions[-1 - n][1]) for n in range(1000)]
    rows = []
    for name in arguments.cases or CASES:
        pairs, true_bits = cases[name](base, np.random.default_rng(0))
        for seed in range(arguments.split_seeds):
            with tempfile.TemporaryDirectory() as scratch:
                out, settings = Path(scratch, "run"), {"split_seed": seed}
                run = textmi.train(pairs, config=arguments.config, settings=settings, out=out)
                found = run.estimate
            low, high = found.ci95_bits or (np.nan, np.nan)
            figures = {"truth": true_bits, "mi_bits": found.mi_bits, "low": low, "high": high}
            rows.append({"case": name, "split_seed": seed, **figures, "h_x_bits": found.h_x_bits})
    show(rows, arguments.json)


if __name__ == "__main__":
    main()
