"""Globs and URLs in, and folders of parts out."""

import gzip
from pathlib import Path

import fsspec
import pandas as pd
import pytest
from support import noisy_pairs, read_jsonl, read_pairs, write, write_jsonl, write_tsv

from textmi import TextmiError
from textmi.io import kept_rows, locations

PAIRS = noisy_pairs(240)
RECORDS = [{"id": n, "source": y, "target": x} for n, (y, x) in enumerate(PAIRS)]


@pytest.fixture
def crawl():
    """The second file has no rows."""
    Path("crawl").mkdir()
    for name, rows in {"2": PAIRS[:100], "3": [], "10": PAIRS[100:]}.items():
        text = write_tsv(
            path := Path(f"crawl/{name}.tsv"), [("source", "target"), *rows]
        ).read_bytes()
        write(f"{path}.gz", gzip.compress(text))
        path.unlink()
    return "crawl/*.tsv.gz"


def test_a_glob_is_shards_in_natural_order(crawl):
    assert read_pairs(crawl) == read_pairs("**/*.gz", encoding="latin-1") == PAIRS
    assert read_pairs(f"file://{Path.cwd()}/{crawl}") == PAIRS
    assert read_pairs(write_tsv("[1].tsv", PAIRS)) == PAIRS
    with pytest.raises(TextmiError, match="No file matches"):
        read_pairs("crawl/*.csv")


@pytest.mark.parametrize("ending", ["parquet", "jsonl", "csv.zip"])
def test_urls(ending, tmp_path):
    folder = f"memory://{tmp_path.name}"
    for number, start in enumerate((0, 120)):
        frame, name = pd.DataFrame(RECORDS[start : start + 120]), f"{number}.{ending}"
        if ending == "jsonl":
            write_jsonl(name, RECORDS[start : start + 120])
        else:
            frame.to_parquet(name) if ending == "parquet" else frame.to_csv(name, index=False)
        with fsspec.open(f"{folder}/{name}", "wb") as file:
            file.write(Path(name).read_bytes())
    assert read_pairs(f"{folder}/*.{ending}") == PAIRS
    for url, cause in ((folder, "by a glob"), (f"{folder}/7.tsv", "Cannot read"), ("no://a", "no")):
        with pytest.raises(TextmiError, match=cause):
            read_pairs(url)


def test_a_urls_secrets_are_never_shown():
    url = "absent://me:hunter2@host/p.tsv?token=hunter2"
    assert locations.without_secrets(url) == "absent://host/p.tsv"
    with pytest.raises(TextmiError) as failure:
        read_pairs(url)
    assert "hunter2" not in str(failure.value)


@pytest.mark.parametrize("flags", [[], ["--with-columns"]])
def test_parts_of_scores_make_the_one_file(cli, trained, crawl, flags):
    score = "score", trained.path, crawl, "--json", *flags, "--pairs"
    assert cli(*score, "scores/").json == cli(*score, "s.parquet").json
    parts = sorted(Path("scores").iterdir())
    frames = [pd.read_csv(p, sep="\t") if flags else pd.read_parquet(p) for p in parts]
    assert [*map(len, frames)] == [100, 0, 140]
    whole, joined = pd.read_parquet("s.parquet"), pd.concat(frames[::2])
    assert list(joined) == list(whole) and joined["index"].tolist() == [*range(240)]
    assert joined.pmi_bits.tolist() == pytest.approx(whole.pmi_bits.tolist())


def test_kept_parts_are_the_inputs_own_rows(cli, trained, crawl):
    command = (
        "filter",
        crawl,
        "--model",
        trained.path,
        "--keep-share=0.5",
        "--encoder=none",
        "--json",
    )
    whole = cli(*command, "--out=k.tsv", "--removed=r.jsonl").json
    assert cli(*command, "--out=kept/", "--removed=removed/", "--scores=scores/").json == whole
    assert sorted(p.name for p in Path("kept").iterdir()) == [
        f"part-0000{n}.tsv.gz" for n in range(3)
    ]
    assert read_pairs("kept") == read_pairs("k.tsv") and len(read_pairs("kept")) == 120
    removed = pd.concat(pd.read_csv(p, sep="\t") for p in sorted(Path("removed").iterdir()))
    assert removed["index"].tolist() == [row["index"] for row in read_jsonl("r.jsonl")]
    assert pd.read_parquet("scores").kept.sum() == 120


def test_resuming_skips_finished_parts_and_mixes_no_jobs(cli, trained, crawl, monkeypatch):
    command = "filter", crawl, "--model", trained.path, "--out=kept/", "--min-bits"
    plain, written = kept_rows.RowWriter.write, []

    def failing(self, verdicts):
        written.append(len(verdicts))
        if len(written) in (3, 6):
            raise KeyboardInterrupt
        plain(self, verdicts)

    monkeypatch.setattr(kept_rows.RowWriter, "write", failing)
    assert cli(*command, 99).status == 130
    assert cli(*command, 0).refused("--resume")
    assert cli(*command, 0, "--resume").status == 130
    assert cli(*command, 0, "--resume").status == 0
    assert written == [100, 0, 140, 100, 0, 140, 140]
    assert read_pairs("kept") == [
        p for p, b in zip(PAIRS, trained.score(PAIRS).pmi_bits, strict=True) if b >= 0
    ]
    assert {path.name for path in Path().iterdir()} == {"crawl", "kept"}


def test_a_folder_loses_only_its_parts_and_only_when_asked(cli, trained, crawl):
    score = "score", trained.path, crawl, "--pairs"
    Path("out").mkdir()
    notes, old = write("out/notes.txt", "mine"), write("out/part-00007.parquet", "old")
    assert cli(*score, "out").refused("--overwrite")
    assert cli(*score, "out", "--resume").refused("--overwrite")
    assert cli(*score, "crawl/", "--overwrite").refused("an input")
    assert cli(*score, trained.path, "--overwrite").refused("an input")
    assert cli(*score, "out", "--overwrite").status == 0
    assert notes.read_text() == "mine" and not old.exists()
