"""Which method suits which number of pairs: each on the first 200 of Multi30k's test pairs."""

import time
from pathlib import Path

from common import of_this_code, parser_for, read_split, show

import textmi

TEST_PAIRS, EXAMPLES = 200, 8
CASES = {"prompted": EXAMPLES}
CASES |= {f"tuned-{pairs}": pairs for pairs in (100, 500, 1000)}
CASES |= {f"lstm-{pairs}": pairs for pairs in (100, 1000, 10_000, 29_000)}

if __name__ == "__main__":
    parser = parser_for(__doc__, CASES)
    parser.add_argument("--model", default="hf:HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--control", action="store_true", help="also retrain on shuffled pairs")
    parser.add_argument("--out", type=Path, default=Path("checkpoints/methods"))
    arguments = parser.parse_args()
    train, valid, test = (
        read_split(arguments.data / "multi30k", split) for split in ("train", "valid", "test")
    )
    rows = []
    for case in arguments.cases or CASES:
        pairs, started, control = train[: CASES[case]], time.monotonic(), None
        if case == "prompted":
            found = textmi.load(arguments.model, examples=pairs).score(test[:TEST_PAIRS]).estimate
        else:
            run = textmi.train(
                pairs,
                valid=valid[: max(100, len(pairs) // 10)],
                test=test[:TEST_PAIRS],
                config=arguments.model if case.startswith("tuned") else "lstm",
                out=of_this_code(arguments.out) / case,
                resume=True,
            )
            found = run.estimate
        minutes = (time.monotonic() - started) / 60
        if arguments.control and case != "prompted":
            control = textmi.sanity(run).shuffled
        rows.append(
            {"case": case, "minutes": minutes}
            | {key: getattr(found, key) for key in ("h_x_bits", "h_x_given_y_bits", "mi_bits")}
            | ({"control_bits": control.mi_bits, "its_ci95": control.ci95_bits} if control else {})
        )
    show(rows, arguments.json, model=arguments.model)
