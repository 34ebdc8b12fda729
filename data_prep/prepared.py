"""What every script ends with: the three files, their statistics and an exit status."""

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from tabulate import tabulate

from textmi.errors import TextmiError
from textmi.io.files import atomic_path

Record = dict[str, str]
Splits = Mapping[str, Sequence[Record]]


class Statistics(NamedTuple):
    texts: int
    vocabulary: int
    words: int
    mean_length: int
    max_length: int
    min_length: int


# Target, then source.
TABLE_3 = (
    Statistics(68348, 100001, 20271664, 296, 400, 10),
    Statistics(68348, 87941, 19072167, 279, 400, 12),
)
TABLE_4 = (
    Statistics(160239, 24726, 3275729, 20, 175, 2),
    Statistics(160239, 35445, 3100720, 19, 172, 2),
)


def statistics(texts: Sequence[str]) -> Statistics:
    lengths = [len(text.split()) for text in texts]
    vocabulary = len({word for text in texts for word in text.split()})
    mean = sum(lengths) // len(texts)
    return Statistics(len(texts), vocabulary, sum(lengths), mean, max(lengths), min(lengths))


def write_splits(folder: Path, splits: Splits, paper: tuple[Statistics, Statistics]) -> None:
    """No file is replaced until all are written. Prints the statistics beside the paper's."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        for name, records in splits.items():
            scratch = stack.enter_context(atomic_path(folder / f"{name}.jsonl"))
            with scratch.open("w", encoding="utf-8", newline="\n") as out:
                out.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    print(f"{folder}: " + ", ".join(f"{len(splits[name]):,} {name} pairs" for name in splits))
    if train := splits.get("train"):
        target, source = (statistics([row[side] for row in train]) for side in ("target", "source"))
        rows = zip(Statistics._fields, target, paper[0], source, paper[1], strict=True)
        print(tabulate(rows, ["train", "target", "paper's", "source", "paper's"], intfmt=","))
        print("The paper's vocabularies are counted after its cut-off, and these before any.")


def run_script(main: Callable[[], None]) -> None:
    try:
        main()
    except (TextmiError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
