"""What the benchmarks share: their flags, their corpora and the name of the hardware."""

import json
import platform
import re
import sys
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Collection, Mapping, Sequence
from hashlib import blake2b
from pathlib import Path
from typing import Any

import torch
from tabulate import tabulate

import textmi
from textmi.data.corpus import Corpus
from textmi.data.tokeniser import Tokeniser
from textmi.io.opening import open_reader
from textmi.io.options import ReadOptions
from textmi.models.family import Plan, read_tokens
from textmi.models.lstm.reference import LSTMConfig
from textmi.models.seq2seq import family
from textmi.runs.recipes import BUILT_IN, Recipe
from textmi.scorer import Pair
from textmi.training.products import CPU_HAS_BF16
from textmi.training.token_store import TokenisedSplit

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT.parent / "shared" / "data"


def parser_for(description: str | None, cases: Collection[str] = ()) -> ArgumentParser:
    def case(name: str) -> str:
        if name not in cases:
            raise ArgumentTypeError(f"{name} is not one of {', '.join(cases)}")
        return name

    parser = ArgumentParser(description=description)
    if cases:
        parser.add_argument("cases", nargs="*", type=case, help=f"of {', '.join(cases)} (all)")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "--data",
        type=Path,
        default=DATA,
        help="holds multi30k/ and iwslt14/, as SPLIT.{de,en}.gz (default: ../shared/data)",
    )
    return parser


def existing(path: Path) -> Path:
    if not path.is_file():
        print(f"{path} is missing. Name the corpora's folder with --data.", file=sys.stderr)
        raise SystemExit(2)
    return path


def as_corpus(pairs: Any) -> Corpus:
    return Corpus.read(open_reader(pairs, ReadOptions()))


def read_split(folder: Path, split: str, sides: Sequence[str] = ("de", "en")) -> list[Pair]:
    paths = [existing(folder / f"{split}.{language}.gz") for language in sides]
    return [example[:2] for example in as_corpus(paths).examples()]


def tokenised(
    folder: Path, splits: Mapping[str, Sequence[Pair]], config: LSTMConfig
) -> tuple[Tokeniser, dict[str, TokenisedSplit]]:
    """As `textmi train` stores them."""
    corpora = {name: as_corpus(pairs) for name, pairs in splits.items()}
    corpora.setdefault("test", corpora["valid"])
    tokeniser, _ = family.tokenise(Plan(corpora, config, torch.device("cpu")), folder)
    return tokeniser, {name: read_tokens(folder, name) for name in splits}


def lstm_config(recipe: str, settings: Mapping[str, Any] = {}, characters: int = 0) -> LSTMConfig:
    config = Recipe(recipe, settings).config_for(characters)
    if not isinstance(config, LSTMConfig):
        raise SystemExit(f"This benchmark is of the LSTM, and {recipe} is a {config.family}.")
    return config


def of_this_code(out: Path) -> Path:
    """A folder for the package and recipes as they are now, so that no stale run is resumed."""
    digest = blake2b(digest_size=4)
    for path in sorted([*Path(textmi.__file__).parent.rglob("*.py"), *BUILT_IN.glob("*.toml")]):
        digest.update(path.read_bytes())
    return out / f"code-{digest.hexdigest()}"


def figures_of(estimate: textmi.Estimate) -> dict[str, Any]:
    keys = "h_x_bits", "h_x_given_y_bits", "mi_bits", "ci95_bits", "pairs"
    return {key: getattr(estimate, key) for key in keys}


def processor() -> str:
    """Virtual machines give one name to several generations, so the family tells them apart."""
    if not (details := Path("/proc/cpuinfo")).exists():
        return platform.processor()
    facts = dict(re.findall(r"(?m)^(model name|cpu family)\s*: (.*)", details.read_text()))
    name = f"{facts.get('model name', platform.machine())}, family {facts.get('cpu family')}"
    return f"{name}, with bf16" if CPU_HAS_BF16 else name


def hardware() -> str:
    return f"{processor()}, {torch.get_num_threads()} threads, torch {torch.__version__}"


def show(rows: Sequence[Mapping[str, Any]], as_json: bool, **beside: Any) -> None:
    beside = {"hardware": hardware()} | beside
    if as_json:
        print(json.dumps({"rows": rows, **beside}))
    else:
        print(tabulate(rows, "keys", "github", floatfmt=".3f"), end="\n\n")
        print("\n".join(f"{name}: {value}" for name, value in beside.items()))
