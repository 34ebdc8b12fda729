"""One English text from four source languages, which should tell about as much of it as each other.

Bugliarello et al. (2020) trained on the whole corpus, and tested on sentences of every length.
"""

import tempfile
from pathlib import Path

import textmi
from benchmarks.common import parser_for, read_split, show

PUBLISHED_H_X_BITS = 154.19
PUBLISHED_H_X_GIVEN_Y_BITS = {"de": 57.66, "fi": 62.04, "el": 48.93, "es": 50.37}
"""German and Finnish are for tuning. Greek and Spanish are only for the final figure."""
MAX_CHARACTERS = 120


def main() -> None:
    parser = parser_for(__doc__, PUBLISHED_H_X_GIVEN_Y_BITS)
    parser.add_argument("--config", default="default")
    parser.add_argument("--pairs", type=int, default=1000)
    arguments = parser.parse_args()
    rows = []
    for language in arguments.cases or PUBLISHED_H_X_GIVEN_Y_BITS:
        pairs = read_split(arguments.data / "europarl", "europarl", (language, "en"))
        short = [pair for pair in pairs if len(pair[1]) < MAX_CHARACTERS][: arguments.pairs]
        with tempfile.TemporaryDirectory() as scratch:
            run = textmi.train(short, config=arguments.config, out=Path(scratch, "run"))
            estimate = run.estimate
        rows.append(
            {
                "source": language,
                "h_x_bits": estimate.h_x_bits,
                "h_x_given_y_bits": estimate.h_x_given_y_bits,
                "mi_bits": estimate.mi_bits,
                "share": estimate.mi_bits / estimate.h_x_bits,
                "published_share": 1 - PUBLISHED_H_X_GIVEN_Y_BITS[language] / PUBLISHED_H_X_BITS,
            }
        )
    show(rows, arguments.json)


if __name__ == "__main__":
    main()
