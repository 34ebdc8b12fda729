"""How the estimate moves with the amount of data, with the direction, and with mismatched pairs.

Runs are kept under --out, so a stopped benchmark continues until the package changes.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from common import of_this_code, parser_for, read_split, show
from noise import add_noise

import textmi

SHARES = {"quarter": 0.25, "half": 0.5, "all": 1.0}
CASES = (*SHARES, "mismatched")
RECIPE = "plain"
OUT = Path("checkpoints/multi30k-sizes")


def trained(data: Path, out: Path, size: str) -> textmi.Run:
    train, valid, test = (read_split(data / "multi30k", s) for s in ("train", "valid", "test"))
    rows = np.random.default_rng(0).permutation(len(train))[: round(SHARES[size] * len(train))]
    pairs = [train[row] for row in sorted(rows)]
    return textmi.train(
        pairs,
        config=RECIPE,
        valid=valid,
        test=test,
        out=out / size,
        resume=True,
        both_directions=True,
    )


def by_direction(data: Path, out: Path, size: str) -> Iterator[dict[str, Any]]:
    result = trained(data, out, size).to_dict()
    for name, found in (("German to English", result), ("English to German", result["reverse"])):
        figures = {key: found[key] for key in ("h_x_bits", "h_x_given_y_bits", "mi_bits")}
        yield {"case": f"{size}, {name}", **figures}


def by_mismatched_share(data: Path, out: Path) -> Iterator[dict[str, Any]]:
    run, test = trained(data, out, "all"), read_split(data / "multi30k", "test")
    for share in (0, 0.2, 0.5):
        found = run.score(add_noise(test, share)[0]).estimate.to_dict()
        figures = {key: found[key] for key in ("mi_bits", "mixture_mi_bits", "unrelated_share")}
        yield {"case": f"{share:.0%} mismatched", **figures}


if __name__ == "__main__":
    parser = parser_for(__doc__, CASES)
    parser.add_argument("--out", type=Path, default=OUT)
    arguments = parser.parse_args()
    where = arguments.data, of_this_code(arguments.out)
    rows = [
        row
        for case in arguments.cases or CASES
        for row in (by_direction(*where, case) if case in SHARES else by_mismatched_share(*where))
    ]
    show(rows, arguments.json)
