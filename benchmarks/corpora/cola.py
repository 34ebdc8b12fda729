"""CoLA's labels under DistilBERT, beside the per-row bits of Ethayarajh et al. (2022)."""

import csv
import gzip
from pathlib import Path
from typing import Any

from scipy.stats import pearsonr, spearmanr

import textmi
from benchmarks.common import existing, of_this_code, parser_for, show

COLUMNS: dict[str, Any] = {"source_column": "sentence1", "target_column": "label"}

if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("--epochs", type=int, help="default: the recipe's")
    parser.add_argument("--out", type=Path, default=Path("checkpoints/cola"))
    arguments = parser.parse_args()
    train, test, published = (
        existing(arguments.data / "cola" / f"{name}.csv.gz")
        for name in ("train", "dev", "dev-published-pvi")
    )
    run = textmi.train(
        train,
        test=test,
        labels=True,
        config="hf:distilbert/distilbert-base-uncased",
        epochs=arguments.epochs,
        out=of_this_code(arguments.out) / f"epochs-{arguments.epochs}",
        resume=True,
        **COLUMNS,
    )
    with gzip.open(published, "rt", encoding="utf-8") as file:
        theirs = [float(row["PVI"]) for row in csv.DictReader(file)]
    ours = run.score(published, **COLUMNS).pmi_bits
    row = {key: getattr(run.estimate, key) for key in ("mi_bits", "ci95_bits", "accuracy")}
    row |= {"pearson": pearsonr(ours, theirs)[0], "spearman": spearmanr(ours, theirs)[0]}
    valid_bits = [round(epoch["valid_conditional_bits"], 3) for epoch in run.history]
    show([row], arguments.json, valid_bits_by_epoch=valid_bits)
