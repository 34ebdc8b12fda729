"""Does filtering pay? `plain` is trained on what each filter keeps of a corrupted corpus, and
tested on the clean test split.

Every training has the settings of the whole corpus, and about as many steps."""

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
from textmi.runs.folder import CONFIG, write_config
from textmi.runs.recipes import Recipe
from textmi.scorer import Pair
from textmi.training.config import Config, TrainingConfig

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


def config_for(pairs: Sequence[Pair], kept: Sequence[Pair]) -> Config:
    def characters(some: Sequence[Pair], side: int) -> int:
        return sum(len(pair[side]) for pair in some)

    config = Recipe("plain").config_for(characters(pairs, 1), characters(pairs, 0))
    assert isinstance(config, TrainingConfig)
    epochs = round(config.epochs * characters(pairs, 1) / characters(kept, 1))
    return config.model_copy(update={"epochs": epochs})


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
            write_config(Path(folder), config_for(pairs, kept))
            config = Path(folder, CONFIG)
            run = textmi.train(kept, valid=valid, test=test, config=config, out=Path(folder, "r"))
            translations = run.translate([source for source, _ in test], beam=1).translations
            bleu = corpus_bleu(translations, [[target for _, target in test]], force=True)
            yield {
                "case": case,
                "filter": name,
                "good_kept": int(np.sum(keep & (np.array(labels) == ""))),
                "bad_kept": int(np.sum(keep & (np.array(labels) != ""))),
                "h_x_given_y_bits": run.estimate.h_x_given_y_bits,
                "bleu": bleu.score,
            }


if __name__ == "__main__":
    parser = parser_for(__doc__, CASES)
    parser.add_argument("--pairs", type=int, help="of the training split (default: all)")
    arguments = parser.parse_args()
    cases = arguments.cases or CASES
    rows = [row for case in cases for row in pays(arguments.data, case, arguments.pairs)]
    show(rows, arguments.json)
