"""Tables of the estimate beside a known truth."""

from collections.abc import Callable
from functools import partial

from benchmarks.results import Results
from benchmarks.tables.markdown import entropies, number, row_of, sourced, table

HELD = {
    "plain": "The sentence",
    "capitals": "It in capitals",
    "cipher": "It in a word-for-word cipher",
    "half": "Its first five words",
    "unrelated": "Nothing of it",
}
GENERATED = {
    "planted-0": "Unrelated captions",
    "planted-20": "Unrelated captions that open with a shared code",
    "summary": "A Markov source, and a lossy summary of it",
    "translation-long": "A noisy word-for-word translation, with reordering",
    "given-half": "A shared code, of which a third text has half",
}
PAPER_NATS = {
    "dv": (2.72, 10.27, 61.96),
    "mine": (2.57, 9.38, 34.56),
    "nwj": (1.99, 9.25, 50.46),
    "nwj-js": (1.50, 5.55, 13.41),
    "cpc": (2.73, 4.82, 4.85),
    "cpc-nwj": (2.77, 8.18, 10.45),
    "doe-gaussian": (4.19, 18.38, 104.18),
    "doe-logistic": (4.13, 18.42, 104.16),
}
"""Its Table 1."""
REPEATING = {
    "stock-30": "2,000 made-up pairs, 30% of them one stock pair",
    "zipf-long-tail": "3,000 made-up pairs, half of them 1,000 pairs that recur by Zipf's law",
    "instructed-labels": "250 texts with random labels, four times each, behind one instruction",
    "own-word": "500 unrelated pairs of captions, four times each, with a word changed in each",
}


def yardstick(results: Results) -> str:
    rows = []
    for case, held in HELD.items():
        for pairs in (300, 1000):
            ours, lstm = (
                row_of(results, "yardstick", case=case, pairs=pairs, recipe=recipe)
                for recipe in ("default", "lstm")
            )
            figures = map(number, (ours["mi_bits"], ours["error_bits"], lstm["error_bits"]))
            rows.append([held, f"{pairs:,}", number(ours["true_bits"]), *entropies(ours), *figures])
    heading = "The source holds", "Pairs", "Truth", "H(X)", "H(X|Y)", "Estimate", "Error"
    return sourced(table([*heading, "Error of `lstm`"], rows), "yardstick")


def error_share(case: str, pairs: int, results: Results) -> str:
    row = row_of(results, "yardstick", case=case, pairs=pairs, recipe="default")
    share = row["error_bits"] / row["true_bits"]
    return f"{abs(share):.0%} too {'high' if share > 0 else 'low'}"


def calibration(results: Results) -> str:
    rows = (
        [
            GENERATED[row["case"]],
            "Yes" if row["tuned_on"] else "No",
            *map(number, (row["true_bits"], row["mi_bits"])),
        ]
        for row in results["calibration"]["rows"]
    )
    return sourced(table(["Pairs", "Tuned on", "Truth", "`lstm`"], rows, 2), "calibration")


def leaks(results: Results) -> str:
    rows = (
        [REPEATING[row["case"]], number(row["truth"]), number(row["mi_bits"])]
        for row in results["leaks"]["rows"]
    )
    return sourced(table(["Rows", "Truth", "`default`"], rows), "leaks")


def gaussians(results: Results) -> str:
    rows = results["gaussian"]["rows"]

    def cells(name: str) -> list[str]:
        both = zip(rows, PAPER_NATS[name], strict=True)
        return [f"`{name}`", *(f"{number(r['nats'][name])} ({number(its)})" for r, its in both)]

    lines = [cells(name) for name in rows[0]["nats"]]
    lines.append(["The truth", *(number(row["true_nats"]) for row in rows)])
    heading = "Nats: textmi (the paper)", *(f"ρ = {row['rho']}" for row in rows)
    return sourced(table(heading, lines), "gaussian")


FIGURES: dict[str, Callable[[Results], str]] = {
    "yardstick": yardstick,
    "calibration": calibration,
    "leaks": leaks,
    "gaussians": gaussians,
    **{
        f"error-{case}-{pairs}": partial(error_share, case, pairs)
        for case in ("plain", "cipher")
        for pairs in (300, 1000)
    },
}
