"""Per-pair scores against people's judgements, each beside its trivial baselines.

Each corpus is cut in two by a hash of its sources. Scores were chosen on the half `choosing`, and
are reported on the half `held-out`. Each half has a run of its own, which never sees a judgement.
"""

import csv
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import rankdata

import textmi
from benchmarks.common import existing, of_this_code, parser_for, show
from textmi.io.rows import text_hash

HALVES = ("choosing", "held-out")
MAX_ROWS = 300
"""Of a half."""
RESAMPLES = 2000
CHOSEN = {
    "begin": ("unsupported_bits", "word overlap"),
    "mlqe-pe": ("h_x_given_y_bits", "length ratio"),
    "misalignment": ("explained_share", "length ratio"),
}
"""For each decision, the score that the docs recommend, and the baseline to test it against."""
Values = NDArray[np.float64]


def read_tsv(path: Path) -> pd.DataFrame:
    return pd.read_csv(existing(path), sep="\t", quoting=csv.QUOTE_NONE)


def begin(data: Path) -> pd.DataFrame:
    rows = read_tsv(data / "begin" / "begin_dev_wow.tsv.gz")
    follows = rows.begin_label == "Fully attributable"
    return pd.DataFrame({"source": rows.knowledge, "target": rows.response, "judged": follows})


def mlqe_pe(data: Path) -> pd.DataFrame:
    rows = read_tsv(data / "mlqe-pe" / "dev.roen.tsv.gz")
    columns = {"source": rows.original, "target": rows.translation, "judged": rows.z_mean}
    return pd.DataFrame(columns | {"shipped": rows.model_scores})


def paracrawl(data: Path) -> pd.DataFrame:
    path = existing(data / "paracrawl-judged" / "en-de.jsonl.gz")
    rows = pd.read_json(path, lines=True, dtype={"source": str, "target": str})
    rows = rows[rows.judgement.isin(["V", "A"])]
    # English is the target, since the pretrained model knows it best.
    columns = {"source": rows.target, "target": rows.source, "judged": rows.judgement == "V"}
    return pd.DataFrame(columns | {"shipped": rows.bicleaner})


CASES: dict[str, Callable[[Path], pd.DataFrame]] = {
    "begin": begin,
    "mlqe-pe": mlqe_pe,
    "misalignment": paracrawl,
}


def half_of(rows: pd.DataFrame, half: str) -> pd.DataFrame:
    """Rows with one source fall in the same half."""
    own = rows[rows.source.map(lambda source: text_hash(source) % 2) == HALVES.index(half)]
    return own.sample(min(MAX_ROWS, len(own)), random_state=0)


def baselines(source: str, target: str) -> dict[str, float]:
    """Higher is better in each."""
    held, words = (re.findall(r"\w+", text.casefold()) for text in (source, target))
    new_words = sum(word not in held for word in words)
    return {
        "word overlap": 1 - new_words / len(words) if words else 0.0,
        "count of new words": -new_words,
        "length ratio": -abs(np.log(len(source) / len(target))),
        "target length": -len(target),
    }


def worst_stretch_bits(alone: list[float], informed: list[float]) -> float:
    """Gives the most by which the source falls short of explaining half of any run of words."""
    shortfalls = np.minimum(alone, informed) - np.array(alone) / 2
    totals = np.append(0, shortfalls.cumsum())
    return float((totals - np.minimum.accumulate(totals)).max())


def all_scores(rows: pd.DataFrame) -> pd.DataFrame:
    """Each is turned so that higher is better."""
    scores = rows[["pmi_bits", "pmi_bits_per_token", "explained_share"]].copy()
    for name in ("h_x_given_y_bits", "unsupported_bits"):
        scores[name] = -rows[name]
    by_word = rows.word_h_x_bits, rows.word_h_x_given_y_bits
    scores["worst stretch"] = [-bits for bits in map(worst_stretch_bits, *by_word)]
    scores = scores.join(pd.DataFrame(map(baselines, rows.source, rows.target), rows.index))
    return scores.join(rows.shipped) if "shipped" in rows else scores


def agreement(judged: NDArray[Any], scores: Values) -> float:
    """With ratings, Pearson's r. Otherwise the chance that a good pair outranks a bad one."""
    if judged.dtype != bool:
        return float(np.corrcoef(judged, scores)[0, 1])
    good, bad = judged.sum(), (~judged).sum()
    return float((rankdata(scores)[judged].mean() - (good + 1) / 2) / bad)


def lead(rows: pd.DataFrame, ours: Values, baseline: Values) -> str:
    """Gives the difference in agreement, with a 95% interval from resampling whole sources."""
    judged, groups = rows.judged.to_numpy(), list(rows.groupby("source").indices.values())

    def difference(places: NDArray[np.intp]) -> float:
        return agreement(judged[places], ours[places]) - agreement(judged[places], baseline[places])

    draws = np.random.default_rng(0).integers(len(groups), size=(RESAMPLES, len(groups)))
    differences = [difference(np.concatenate([groups[n] for n in draw])) for draw in draws]
    low, high = np.quantile(differences, [0.025, 0.975])
    return f"{difference(np.arange(len(rows))):+.3f} ({low:+.3f} to {high:+.3f})"


def main() -> None:
    parser = parser_for(__doc__, CASES)
    parser.add_argument("--half", choices=HALVES, default="held-out")
    parser.add_argument("--out", type=Path, help="for the runs, which are reused")
    arguments = parser.parse_args()
    out = arguments.out or of_this_code(Path("checkpoints/judgements"))
    by_score: dict[str, dict[str, Any]] = {}
    leads = {}
    for case in arguments.cases or CASES:
        rows = half_of(CASES[case](arguments.data), arguments.half)
        pairs = rows[["source", "target"]]
        run = textmi.train(pairs, out=out / f"{case}-{arguments.half}", resume=True)
        rows = rows.join(run.to_pandas().drop(columns=["source", "target"]))
        scores = all_scores(rows)
        for name, values in scores.items():
            found = agreement(rows.judged.to_numpy(), values.to_numpy(float))
            by_score.setdefault(name, {"score": name})[case] = found
        ours, baseline = CHOSEN[case]
        leads[f"{case}, {len(rows)} rows, {ours} less {baseline}"] = lead(
            rows, scores[ours].to_numpy(), scores[baseline].to_numpy()
        )
    show(list(by_score.values()), arguments.json, **leads)


if __name__ == "__main__":
    main()
