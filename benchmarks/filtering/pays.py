"""Does filtering pay? `plain` is trained on what each filter keeps of a corrupted corpus, and
tested on the clean test split."""

import tempfile
from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from sacrebleu import corpus_bleu

import textmi
from benchmarks.common import parser_for, read_split, show
from benchmarks.filtering.accuracy import cosines, multi30k
from benchmarks.filtering.noise import KINDS, add_noise
from textmi.filter.languages import majority_language
from textmi.scorer import Pair

CASES = {
    f"{corpus}-{name}": (corpus, share)
    for corpus in ("multi30k", "iwslt14")
    for name, share in (("half", 0.5), ("fifth", 0.2))
}
MAX_LENGTH_RATIO = 1.6
MIN_COSINE = 0.7
VALID_PAIRS, TEST_PAIRS = 300, 1000


def passes_rules(pair: Pair) -> bool:
    shorter, longer = sorted(len(text.split()) for text in pair)
    languages = [majority_language([text]) for text in pair]
    return longer <= MAX_LENGTH_RATIO * shorter and languages == ["de", "en"]


def evenly(pairs: Sequence[Pair], count: int) -> Sequence[Pair]:
    return pairs[:: max(1, len(pairs) // count)][:count]


def pays(data: Path, case: str, count: int | None) -> Iterator[dict[str, Any]]:
    corpus, share = CASES[case]
    if corpus == "multi30k":
        pairs, labels = multi30k(data, share, KINDS, count)
    else:  # it has no third language
        pairs, labels = add_noise(read_split(data / corpus, "train")[:count], share, KINDS[:4])
    valid = evenly(read_split(data / corpus, "valid"), VALID_PAIRS)
    test = evenly(read_split(data / corpus, "test"), TEST_PAIRS)
    keeps = {
        "textmi": textmi.filter_pairs(pairs).keep,
        "none": np.ones(len(pairs), bool),
        "length and language": np.array([passes_rules(pair) for pair in pairs]),
        "LaBSE's cosine": cosines(pairs) >= MIN_COSINE,
    }
    for name, keep in keeps.items():
        with tempfile.TemporaryDirectory() as folder:
            kept = list(compress(pairs, keep))
            run = textmi.train(kept, valid=valid, test=test, config="plain", out=Path(folder, "r"))
            translations = run.translate([source for source, _ in test], beam=1).translations
            bleu = corpus_bleu(translations, [[target for _, target in test]], force=True)
            # Each filter leaves out other leaks, so the figure is over the whole test split.
            whole = run.estimate.with_leaked or run.estimate
            yield {
                "case": case,
                "filter": name,
                "good_kept": int(np.sum(keep & (np.array(labels) == ""))),
                "bad_kept": int(np.sum(keep & (np.array(labels) != ""))),
                "h_x_given_y_bits": whole.h_x_given_y_bits,
                "bleu": bleu.score,
            }


if __name__ == "__main__":
    parser = parser_for(__doc__, CASES)
    parser.add_argument("--pairs", type=int, help="of the training split (default: all)")
    arguments = parser.parse_args()
    cases = arguments.cases or CASES
    rows = [row for case in cases for row in pays(arguments.data, case, arguments.pairs)]
    show(rows, arguments.json)
