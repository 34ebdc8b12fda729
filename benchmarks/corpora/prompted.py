"""A pretrained model on Multi30k's test captions: translations, and sources that are unrelated."""

import textmi
from benchmarks.common import parser_for, read_split, show

PAIRS = 208  # eight become the examples

if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("--model", default="hf:HuggingFaceTB/SmolLM2-135M")
    arguments = parser.parse_args()
    test, model = read_split(arguments.data / "multi30k", "test"), textmi.load(arguments.model)
    own, others = test[:PAIRS], test[-PAIRS:]
    sources = {
        "its German translation": [german for german, _ in own],
        "an unrelated German caption": [german for german, _ in others],
        "an unrelated English caption": [english for _, english in others],
    }
    rows = []
    for name, texts in sources.items():
        found = model.score([(y, x) for y, (_, x) in zip(texts, own, strict=True)]).estimate
        rows.append({"source": name, "mi_bits": found.mi_bits, "ci95_bits": found.ci95_bits})
    show(rows, arguments.json, model=arguments.model)
