"""Tables of what ran on a GPU."""

from collections.abc import Callable

from benchmarks.results import Results
from benchmarks.tables.markdown import entropies, number, rate, sourced, table, with_interval

WORK = {
    "training lstm": "Training `lstm`'s q(X|Y), 40 pairs a step",
    "training paper": "Training `paper`'s, 10 pairs a step",
    "tuning the base": "Tuning the base, 8 pairs a step",
    "scoring with the base": "Scoring with the base",
}
PATHS = {
    "plain": "`plain`",
    "tuned": "`tuned`",
    "graphs": "`graphs`",
    "transformers with peft": "transformers with peft",
}


def paths(results: Results) -> str:
    rates = {(r["work"], r["path"]): rate(r["tokens_per_second"]) for r in results["gpu"]["rows"]}
    rows = ([name, *(rates.get((work, path), "") for path in PATHS)] for work, name in WORK.items())
    return sourced(table(["Target tokens a second", *PATHS.values()], rows), "gpu")


def whole_runs(results: Results) -> str:
    runs = {
        "One pass, on 300 generated pairs": results["gpu"]["default"],
        "`lstm`, on IWSLT14": results["gpu-iwslt14"]["lstm"],
    }
    rows = (
        [name, number(run["seconds"], 0), rate(run["scored_pairs_a_second"])]
        for name, run in runs.items()
    )
    heading = "Run", "Seconds to train", "Pairs scored a second"
    return sourced(table(heading, rows), "gpu", "gpu-iwslt14")


def iwslt14(results: Results) -> str:
    run = results["gpu-iwslt14"]["lstm"]
    return f"{with_interval(run)}, from cross-entropies of {' and '.join(entropies(run))}"


def ptb(results: Results) -> str:
    result = results["gpu-ptb"]
    perplexities = (number(row["perplexity"]) for row in result["rows"])
    row = [len(result["valid_bits_by_epoch"]), *perplexities]
    heading = "Epochs, of 40", "Validation perplexity", "Test perplexity"
    return sourced(table(heading, [row], labels=0), "gpu-ptb")


FIGURES: dict[str, Callable[[Results], str]] = {
    "gpu-paths": paths,
    "gpu-runs": whole_runs,
    "gpu-iwslt14": iwslt14,
    "gpu-ptb": ptb,
}
