"""What a job leaves behind when it is stopped, or when the disk fills."""

import errno
import shutil
from pathlib import Path

import pandas as pd
import pytest
from support import noisy_pairs, read_pairs, write, write_jsonl, write_tsv

from textmi import TextmiError
from textmi.io import kept_rows

PAIRS = noisy_pairs(60)


def write_shards(ending, licence):
    """The licence is in a column that is never read as text."""
    Path("crawl").mkdir(exist_ok=True)
    for start in (0, 20, 40):
        frame = pd.DataFrame(PAIRS[start : start + 20], columns=["source", "target"])
        if ending == "parquet":
            frame.assign(licence=licence.encode()).to_parquet(f"crawl/{start}.parquet")
        else:
            write_jsonl(f"crawl/{start}.jsonl", frame.assign(licence=licence).to_dict("records"))


@pytest.fixture
def stop_at_second_part(monkeypatch):
    plain = kept_rows.output_streams

    def stopping(paths):
        if paths[0].name.startswith("part-00001"):
            monkeypatch.setattr(kept_rows, "output_streams", plain)
            raise KeyboardInterrupt
        return plain(paths)

    monkeypatch.setattr(kept_rows, "output_streams", stopping)


def test_an_unfinished_folder_is_refused_however_it_is_named(cli, trained, stop_at_second_part):
    write_shards("jsonl", "old")
    Path("corpus").mkdir()
    command = "filter", "crawl", "--model", trained.path, "--min-bits=-999", "--out=corpus/train/"
    assert cli(*command).status == 130
    names = ["corpus", "corpus/train", "corpus/*/*.jsonl", "corpus/train/part-00000.jsonl"]
    names += [Path("corpus/train").resolve().as_uri(), "simplecache::file://corpus/train/*.jsonl"]
    for name in names:
        assert cli("score", trained.path, name, "--split=train").refused("is unfinished")
    assert cli(*command, "--resume").status == 0
    assert read_pairs("corpus/train") == PAIRS


def test_a_folder_that_spark_has_not_finished():
    Path("out/_temporary").mkdir(parents=True)
    with pytest.raises(TextmiError, match="out is unfinished"):
        read_pairs("out")
    write_tsv("out/part-00000-5e1f-c000.tsv", PAIRS)
    with pytest.raises(TextmiError, match="out is unfinished"):
        read_pairs("out/*.tsv")


@pytest.mark.parametrize("ending", ["jsonl", "parquet"])
@pytest.mark.parametrize("job", ["filter", "score"])
def test_resuming_mixes_no_old_columns_with_new(cli, trained, stop_at_second_part, job, ending):
    command = {
        "filter": ("filter", "crawl", "--model", trained.path, "--min-bits=-999", "--out=out/"),
        "score": ("score", trained.path, "crawl", "--with-columns", "--pairs=out/"),
    }[job]
    write_shards(ending, "old")
    assert cli(*command).status == 130
    write_shards(ending, "new")
    assert cli(*command, "--resume").status == 0
    read = pd.read_parquet if ending == "parquet" else lambda path: pd.read_json(path, lines=True)
    licences = pd.concat(map(read, Path("out").iterdir())).licence.tolist()
    assert licences == [b"new" if ending == "parquet" else "new"] * 60


@pytest.mark.parametrize("outputs", [["k.tsv", "r.tsv"], ["kept/", "removed/"]])
def test_the_disk_fills_while_a_filter_is_saved(cli, trained, monkeypatch, outputs):
    def full(source, copy):
        raise OSError(errno.ENOSPC, "No space left on device", str(source), None, str(copy))

    command = ["filter", write_tsv("p.tsv", PAIRS), "--model", trained.path, "--min-bits=0"]
    command += ["--out", outputs[0], "--removed", outputs[1], "--scores=s.csv", "--save=mine"]
    with monkeypatch.context() as disk:
        disk.setattr(shutil, "copyfile", full)
        assert cli(*command).refused(f"{Path('mine').resolve()}: No space left", "--resume")
    assert not list(Path().glob("*mine*"))
    assert cli(*command).refused("--overwrite")
    assert cli(*command, "--resume").status == 0
    assert cli("filter", "p.tsv", "--model=mine", "--out=again.tsv").status == 0
    assert read_pairs(outputs[0]) == read_pairs("again.tsv")
    assert cli(*command, "--resume").refused("--overwrite")  # that job has ended


def test_resuming_spares_an_output_that_the_user_has_changed(cli, trained, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    command = "filter", write_tsv("p.tsv", PAIRS), "--model", trained.path, "--min-bits=0"
    monkeypatch.setattr(shutil, "copyfile", full)
    assert cli(*command, "--out=k.tsv", "--save=mine").refused("mine: No space left")
    write("k.tsv", "my\tcorrections\n")
    assert cli(*command, "--out=k.tsv", "--save=mine", "--resume").refused("k.tsv exists")
