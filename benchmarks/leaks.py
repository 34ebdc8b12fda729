"""Unrelated captions that recur in other forms, where the truth is 0. textmi makes the splits."""

import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from random import Random

from common import parser_for, read_split, show

import textmi
from textmi.scorer import Pair

DISTINCT_PAIRS = 1000


def respellings(text: str) -> list[str]:
    return [text, text.lower(), text.replace(" ", "  ", 1), text.rstrip(".") + "!"]


def wordings(text: str, extra: str) -> list[str]:
    return [text, f"{extra} {text}", text.partition(" ")[2] or text]


CASES: dict[str, Callable[[str, str], Iterable[Pair]]] = {
    # In step with each other, the two sides' spellings would share two real bits.
    "respelled": lambda y, x: zip(respellings(y), Random(x).sample(respellings(x), 4), strict=True),
    "reworded-sources": lambda y, x: ((other, x) for other in wordings(y, "Hier:")),
    "reworded-targets": lambda y, x: ((y, other) for other in wordings(x, "Here:")),
}

if __name__ == "__main__":
    parser = parser_for(__doc__, CASES)
    parser.add_argument("--group", help="`none` shows the leak")
    arguments = parser.parse_args()
    captions = read_split(arguments.data / "multi30k", "train")
    unrelated = [(captions[n][0], captions[-1 - n][1]) for n in range(DISTINCT_PAIRS)]
    rows = []
    for case in arguments.cases or CASES:
        pairs = [variant for pair in unrelated for variant in CASES[case](*pair)]
        with tempfile.TemporaryDirectory() as scratch:
            found = textmi.train(pairs, group=arguments.group, out=Path(scratch, "run")).estimate
        rows.append({"case": case, "mi_bits": found.mi_bits, "ci95_bits": found.ci95_bits})
    show(rows, arguments.json)
