"""Laws that hold on real text, where no truth is known. The cases of one law should agree.

Runs are kept under --out, so a stopped benchmark continues until the package changes.
"""

import html
import re
import tarfile
import time
from collections.abc import Callable
from pathlib import Path
from string import capwords
from typing import NamedTuple

from common import existing, of_this_code, parser_for, read_split, show

import textmi
from textmi.scorer import Pair

PAIRS, LEAD_WORDS = 300, 60


def headlines(data: Path, count: int | None = PAIRS) -> list[Pair]:
    """The opening of each of Reuters' first articles, and its headline, which is in capitals."""
    with tarfile.open(existing(data / "reuters21578" / "reuters21578.tar.gz")) as archive:
        file = archive.extractfile("reut2-000.sgm")
        assert file
        markup = file.read().decode("latin-1")
    found = re.findall(r"<TITLE>([^<]*)</TITLE>\s*<DATELINE>[^<]*</DATELINE><BODY>([^<]*)", markup)
    texts = ([html.unescape(text).split() for text in article] for article in found[:count])
    return [(" ".join(body[:LEAD_WORDS]), " ".join(title)) for title, body in texts]


def captions(data: Path, count: int = PAIRS) -> list[Pair]:
    return read_split(data / "multi30k", "train")[:count]


def two_at_a_time(data: Path) -> list[Pair]:
    pairs = captions(data, 2 * PAIRS)
    halves = zip(pairs[:PAIRS], pairs[PAIRS:], strict=True)
    return [(f"{one[0]} {other[0]}", f"{one[1]} {other[1]}") for one, other in halves]


class Case(NamedTuple):
    pairs: Callable[[Path], list[Pair]]
    pairs_a_row: int = 1


CASES = {
    "headlines": Case(headlines),
    "headlines-lower": Case(lambda data: [(y.lower(), x.lower()) for y, x in headlines(data)]),
    "headlines-titled": Case(lambda data: [(y, capwords(x)) for y, x in headlines(data)]),
    "captions": Case(captions),
    "captions-reversed": Case(lambda data: [(x, y) for y, x in captions(data)]),
    "captions-joined": Case(two_at_a_time, 2),
}

if __name__ == "__main__":
    parser = parser_for(__doc__, CASES)
    parser.add_argument("--recipes", nargs="+", default=["default", "lstm"])
    parser.add_argument("--out", type=Path, default=Path("checkpoints/laws"))
    arguments = parser.parse_args()
    rows = []
    for name in arguments.cases or CASES:
        for recipe in arguments.recipes:
            case, started = CASES[name], time.monotonic()
            out = of_this_code(arguments.out) / f"{name}-{Path(recipe).stem}"
            run = textmi.train(case.pairs(arguments.data), config=recipe, out=out, resume=True)
            bits = {
                key: getattr(run.estimate, key) / case.pairs_a_row
                for key in ("mi_bits", "h_x_bits", "h_x_given_y_bits")
            }
            minutes = (time.monotonic() - started) / 60
            rows.append({"case": name, "recipe": recipe, **bits, "minutes": minutes})
    show(rows, arguments.json)
