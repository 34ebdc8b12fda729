"""`textmi filter`, with no clean data, on pairs that people judged and on known noise."""

import html
import re
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy.stats import mannwhitneyu

import textmi
from benchmarks.common import as_corpus, existing, parser_for, read_split, show
from benchmarks.filtering.noise import KINDS, add_noise
from textmi.filter.encoder import CHUNK_PAIRS, DEFAULT_NAME, DEFAULT_REVISION, Encoder
from textmi.jobs.options import parse_setting
from textmi.scorer import Pair

LANGUAGES = ("de", "es", "et", "el", "fi", "pl")
"""The settings were chosen on the first three."""
CUT_PAIRS, NEWS_PAIRS = 2000, 600
NOISE_SHARE = 0.2
LEAD_WORDS = 60
Noisy = tuple[list[Pair], list[str]]
"""Pairs, and each one's kind of noise or ""."""
Filter = Callable[..., textmi.Filtered]
Rows = Iterator[dict[str, Any]]


def chance_of_outscoring(good: NDArray[np.float64], bad: NDArray[np.float64]) -> float:
    """The area under the ROC curve, over the pairs that were scored."""
    good, bad = good[~np.isnan(good)], bad[~np.isnan(bad)]
    return float(mannwhitneyu(good, bad).statistic / len(good) / len(bad))


def cosines(pairs: Sequence[Pair]) -> NDArray[np.float64]:
    encoder = Encoder.load(DEFAULT_NAME, torch.device("cpu"), DEFAULT_REVISION)
    values = []
    for start in range(0, len(pairs), CHUNK_PAIRS):
        chunk = pairs[start : start + CHUNK_PAIRS]
        vectors = encoder.vectors([text for pair in chunk for text in pair])
        values += [float(vectors[source].text @ vectors[target].text) for source, target in chunk]
    return np.array(values)


def judgements(data: Path, language: str) -> tuple[list[Pair], pd.DataFrame]:
    path = existing(data / "paracrawl-judged" / f"en-{language}.jsonl.gz")
    frame = pd.read_json(path, lines=True, dtype=False)
    return list(zip(frame.source, frame.target, strict=True)), frame


def good_over_bad(rows: pd.DataFrame, column: str) -> float:
    good, bad = (rows[column][rows.judgement.isin(kinds)] for kinds in (["V", "F"], ["A", "L"]))
    return chance_of_outscoring(good.to_numpy(), bad.to_numpy())


def judged(data: Path, run_filter: Filter, language: str) -> Rows:
    """A language's pairs are filtered as one corpus."""
    pairs, frame = judgements(data, language)
    started = time.process_time()
    said = run_filter(pairs)
    seconds = time.process_time() - started
    for release, rows in frame.join(said.to_pandas()).groupby("release"):
        valid = rows[rows.judgement == "V"]
        yield {
            "release": release,
            "score": good_over_bad(rows, "score"),
            "bad_removed": 1 - rows.kept[rows.judgement.isin(["A", "L"])].mean(),
            "valid_removed": 1 - valid.kept.mean(),
            "valid_with_broken_encoding": np.mean(valid.reason == "broken_encoding"),
            "threshold": said.threshold,
            "processor_seconds": seconds,
            "warnings": " ".join(warning.code for warning in said.warnings),
        }


def judged_peer(data: Path, _: Filter, language: str, peer: str) -> Rows:
    """Bicleaner's scores came with the pairs."""
    pairs, frame = judgements(data, language)
    frame = frame.assign(cosine=cosines(pairs)) if peer == "cosine" else frame
    for release, rows in frame.groupby("release"):
        yield {"release": release, "score": good_over_bad(rows, peer)}


def saved_rate(data: Path, run_filter: Filter) -> Rows:
    """The rows that a saved filter judges in a second of processor time."""
    pairs, frame = judgements(data, "es")
    with tempfile.TemporaryDirectory() as folder:
        run_filter(pairs, save=Path(folder, "filter"))
        judge, columns = textmi.batch_scorer(Path(folder, "filter")), frame[["source", "target"]]
        judge(columns[:20].to_dict("list"))
        started = time.process_time()
        judge(columns.to_dict("list"))
        yield {"rows_a_second": len(pairs) / (time.process_time() - started)}


def news(data: Path, *languages: str) -> list[Pair]:
    paths = [existing(data / "ntrex" / f"ntrex.{language}.gz") for language in languages]
    return [example[:2] for example in as_corpus(paths).examples()][:NEWS_PAIRS]


def clean_news(data: Path, languages: Sequence[str]) -> Noisy:
    return add_noise(news(data, *languages), 0)


def russian_in_ukrainian(data: Path) -> Noisy:
    russian = [target for _, target in news(data, "en", "ru")]
    return add_noise(news(data, "en", "uk"), 0.05, ["wrong-language"], russian)


def same_topic(data: Path) -> Noisy:
    return add_noise(news(data, "en", "de"), 0.25, ["neighbouring"])


def interface_strings(data: Path) -> Noisy:
    names = "focus-ios.de.xliff.gz", "vpn.de.xliff.gz"
    return add_noise([pair for name in names for pair in pairs_in(data / "mozilla-ui" / name)], 0)


def known_noise(noisy: Callable[[Path], Noisy], data: Path, run_filter: Filter) -> Rows:
    pairs, labels = noisy(data)
    said, kinds = run_filter(pairs), np.array(labels)
    removed, bad, scores = ~said.keep, kinds != "", said.to_pandas().score.to_numpy()
    caught = np.sum(removed & bad)
    yield {
        "rows": len(pairs),
        "threshold": said.threshold,
        "f1": 2 * caught / (removed.sum() + bad.sum()) if bad.any() else None,
        "good_removed": int(removed.sum() - caught),
        "bad_kept": int(bad.sum() - caught),
        **{
            kind: chance_of_outscoring(scores[~bad], scores[kinds == kind])
            for kind in KINDS
            if kind in labels
        },
    }


def probes(data: Path, run_filter: Filter) -> Rows:
    """Pairs that should plainly stay or go, among clean news."""
    frame = pd.read_json(existing(data.parent / "probes" / "en-de.jsonl"), lines=True, dtype=False)
    said = run_filter([*zip(frame.source, frame.target, strict=True), *news(data, "en", "de")])
    is_right = said.keep[: len(frame)] == (frame.want == "keep")
    yield {"rows": len(frame), "right": int(is_right.sum()), "wrong": list(frame.kind[~is_right])}


def multi30k(data: Path, share: float, kinds: Sequence[str], count: int | None) -> Noisy:
    german, french = (read_split(data / "multi30k", "train", (side, "en")) for side in ("de", "fr"))
    return add_noise(german[:count], share, kinds, [text for text, _ in french])


def headlines(data: Path) -> list[Pair]:
    """The opening of each of Reuters' first articles, and its headline, which is in capitals."""
    with tarfile.open(existing(data / "reuters21578" / "reuters21578.tar.gz")) as archive:
        file = archive.extractfile("reut2-000.sgm")
        assert file
        markup = file.read().decode("latin-1")
    found = re.findall(r"<TITLE>([^<]*)</TITLE>\s*<DATELINE>[^<]*</DATELINE><BODY>([^<]*)", markup)
    texts = ([html.unescape(text).split() for text in article] for article in found)
    return [(" ".join(body[:LEAD_WORDS]), " ".join(title)) for title, body in texts]


def pairs_in(path: Path) -> list[Pair]:
    return [(row.source, row.target) for row in as_corpus(existing(path)).examples()]


def medical_chinese(data: Path) -> Noisy:
    return add_noise(pairs_in(data / "tico19" / "all.en-zh.tmx.zip"), 0)


def instructions(data: Path, share: float = NOISE_SHARE) -> Noisy:
    return add_noise(pairs_in(data / "code-alpaca" / "code_alpaca_2k.json.gz"), share)


NOISY: dict[str, Callable[[Path], Noisy]] = {
    "code-alpaca": instructions,
    "clean-multi30k": partial(multi30k, share=0.0, kinds=KINDS, count=CUT_PAIRS),
    "clean-iwslt14": lambda data: add_noise(read_split(data / "iwslt14", "train")[:CUT_PAIRS], 0),
    "clean-headlines": lambda data: add_noise(headlines(data), 0),
    "clean-tico19": medical_chinese,
    "clean-mozilla": interface_strings,
    "clean-news-de": partial(clean_news, languages=("en", "de")),
    "clean-news-zh": partial(clean_news, languages=("en", "zh")),
    "clean-news-hr-bs": partial(clean_news, languages=("hr", "bs")),
    "russian-in-ukrainian": russian_in_ukrainian,
    "same-topic": same_topic,
    "clean-code-alpaca": partial(instructions, share=0),
}
CASES: dict[str, Callable[[Path, Filter], Rows]] = {
    **{f"judged-{code}": partial(judged, language=code) for code in LANGUAGES},
    **{
        f"{peer}-{code}": partial(judged_peer, language=code, peer=peer)
        for peer in ("bicleaner", "cosine")
        for code in LANGUAGES
    },
    "saved-rate": saved_rate,
    "probes": probes,
    **{name: partial(known_noise, noisy) for name, noisy in NOISY.items()},
}

if __name__ == "__main__":
    parser = parser_for(__doc__, CASES)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--encoder", metavar="hf:NAME|none")
    arguments = parser.parse_args()
    settings = dict(map(parse_setting, arguments.set))
    run_filter = partial(textmi.filter_pairs, settings=settings, encoder=arguments.encoder)
    cases = arguments.cases or CASES
    rows = [{"case": c, **row} for c in cases for row in CASES[c](arguments.data, run_filter)]
    show(rows, arguments.json)
