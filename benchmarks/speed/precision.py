"""`score` with a `default` run in bf16 and in fp32, on pairs that it has not been trained on.

The run on articles is that of `corpora.published`, and is trained if it is not there.
"""

import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import textmi
from benchmarks.common import as_corpus, parser_for, read_split, show
from benchmarks.corpora.published import OUT, reuters_pairs, trained
from textmi.scorer import Pair

TRAIN_CAPTIONS, CAPTIONS, ARTICLES = 300, 300, 60


def in_each_precision(run: Path, pairs: Sequence[Pair]) -> dict[str, Any]:
    row: dict[str, Any] = {"pairs": len(pairs) - 2}
    pmi_bits = []
    for name, precision in (("bf16", "auto"), ("fp32", "fp32")):
        model = textmi.load(run, precision=precision)
        model.score(pairs[:2])  # loads its models
        started = time.perf_counter()
        scores = model.score(pairs[2:])
        rate = row["pairs"] / (time.perf_counter() - started)
        row |= {f"{name}_mi_bits": scores.estimate.mi_bits, f"{name}_pairs_a_second": rate}
        pmi_bits.append(scores.pmi_bits)
    return row | {"pair_rms_bits": float(np.sqrt(np.nanmean(np.subtract(*pmi_bits) ** 2)))}


def measure(data: Path) -> Iterator[dict[str, Any]]:
    captions = read_split(data / "multi30k", "train")
    with tempfile.TemporaryDirectory() as scratch:
        run = textmi.train(captions[:TRAIN_CAPTIONS], out=Path(scratch, "run"))
        yield {"texts": "captions", **in_each_precision(run.path, captions[-2 - CAPTIONS :])}
    valid = as_corpus(reuters_pairs(data, OUT) / "valid.jsonl")
    articles = [example[:2] for example in valid.examples()][: 2 + ARTICLES]
    run = trained("reuters", "default", data, OUT)
    yield {"texts": "articles", **in_each_precision(run.path, articles)}


if __name__ == "__main__":
    arguments = parser_for(__doc__).parse_args()
    show(list(measure(arguments.data)), arguments.json)
