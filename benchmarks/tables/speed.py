"""Tables of time and memory."""

from collections.abc import Callable
from functools import partial

from benchmarks.results import Results
from benchmarks.tables.markdown import entropies, number, rate, row_of, sourced, table

RACES = {
    "train-small": ("A training step of the LSTM: width 256, batch 64", "OpenNMT-py"),
    "train-paper": ("The same at the paper's shape: width 900, batch 10", "OpenNMT-py"),
    "train-transformer": ("A step of the Transformer: width 256, batch 64", "OpenNMT-py"),
    "score": ("Scoring with the LSTM", "OpenNMT-py"),
    "score-transformer": ("Scoring with the Transformer", "CTranslate2"),
    "score-pretrained": ("Both roles' bits, prompted with no examples", "minicons"),
    "score-pretrained-ctranslate2": ("The same", "CTranslate2"),
    "tune-pretrained": ("A LoRA step", "transformers with peft"),
}


def races(name: str, results: Results) -> str:
    rows = (
        [
            *RACES[row["case"]],
            *(rate(row[f"{side}_tokens_per_second"]) for side in ("our", "peer")),
            f"**{row['ratio']:.2f}** ({row['low']:.2f} to {row['high']:.2f})",
        ]
        for row in results[name]["rows"]
    )
    heading = "Work", "Peer", "textmi, tokens a second", "The peer", "Ratio (range)"
    return sourced(table(heading, rows, labels=2), name)


def time_to_quality(results: Results) -> str:
    (row,) = results["time-to-quality"]["rows"]
    seconds = (number(row[f"{side}_seconds"], 0) for side in ("our", "peer"))
    cells = [f"{row['target_bits']:.0f} bits a pair", *seconds, f"**{row['ratio']:.1f}**"]
    heading = "H(X|Y) reaches", "`lstm`, seconds", "OpenNMT-py", "Ratio"
    return sourced(table(heading, [cells]), "time-to-quality")


def interfaces(results: Results) -> str:
    ways = "command", "Run.score", "batch_scorer"
    rows = (
        [f"`{row['recipe']}`", number(row["rows"], 0), *(rate(row[way]) for way in ways)]
        for row in results["interfaces"]["rows"]
    )
    heading = "Recipe", "Rows", "`textmi score`", "`Run.score`", "`batch_scorer`"
    return sourced(table(heading, rows), "interfaces")


def scale(results: Results) -> str:
    rows = (
        [row["what"].capitalize(), number(row["seconds"], 0), number(row["peak_gb"])]
        for row in results["scale"]["rows"]
    )
    return sourced(table(["Work", "Seconds", "Peak memory, GB"], rows), "scale")


def first_result(results: Results) -> str:
    train = results["first-use"]["rows"][0]
    summary = train["printed"].partition("\n\n")[0]
    return f"```\n$ {train['command']}\n{summary}\n...\n```"


def first_seconds(results: Results) -> str:
    result = results["first-use"]
    cores = result["hardware"].split(", ")[-2].replace("threads", "cores")
    return f"{result['rows'][0]['seconds']:.0f} s on {cores} ({result['processor']})"


def first_use(results: Results) -> str:
    rows = ([f"`{r['command']}`", number(r["seconds"], 0)] for r in results["first-use"]["rows"])
    return sourced(table(["Command", "Seconds"], rows), "first-use")


def precision(results: Results) -> str:
    rows = (
        [
            f"{row['pairs']} {row['texts']}",
            *(number(row[key]) for key in ("bf16_mi_bits", "fp32_mi_bits", "pair_rms_bits")),
            *(rate(row[f"{name}_pairs_a_second"]) for name in ("bf16", "fp32")),
        ]
        for row in results["precision"]["rows"]
    )
    heading = "Pairs", "Estimate in bf16", "In fp32", "A pair's PMI moves by"
    return sourced(table([*heading, "Pairs a second in bf16", "In fp32"], rows), "precision")


def scratch_precision(results: Results) -> str:
    rows = []
    for recipe in ("lstm", "transformer"):
        for name in ("bf16", "fp32"):
            row = row_of(results, f"scratch-{name}", recipe=recipe)
            rows.append([f"`{recipe}`", name, *entropies(row), number(60 * row["core_minutes"], 0)])
    text = table(["Recipe", "Products", "H(X)", "H(X|Y)", "Seconds"], rows, labels=2)
    return sourced(text, "scratch-bf16", "scratch-fp32")


FIGURES: dict[str, Callable[[Results], str]] = {
    "races": partial(races, "races"),
    "races-base": partial(races, "races-base"),
    "time-to-quality": time_to_quality,
    "interfaces": interfaces,
    "scale": scale,
    "first-result": first_result,
    "first-seconds": first_seconds,
    "first-use": first_use,
    "precision": precision,
    "scratch-precision": scratch_precision,
}
