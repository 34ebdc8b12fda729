import csv
from pathlib import Path

import numpy as np
import pytest
from support import (
    codes,
    generated_pairs,
    noisy_pairs,
    read_jsonl,
    unrelated_pairs,
    write,
    write_tsv,
)

import textmi


def test_with_no_model_it_finds_the_misaligned_pairs(cli):
    pairs = noisy_pairs(1000)
    files = [write(str(side), "\n".join(pair[side] for pair in pairs)) for side in (0, 1)]
    flags = "--rounds=2", "--folds=3", "--encoder=none", "--json"
    result = cli("filter", *files, "--out", "k.jsonl", "--removed", "r.jsonl", *flags).json
    removed = {row["index"] for row in read_jsonl("r.jsonl")}
    assert len(removed ^ set(range(0, 1000, 5))) < 12
    assert result["unrelated_share"] == pytest.approx(0.2, abs=0.02)
    assert sum(result["removed"].values()) == len(removed) < 1.1 * result["removed"]["low_pmi"]
    kept = [{"source": s, "target": t} for n, (s, t) in enumerate(pairs) if n not in removed]
    assert read_jsonl("k.jsonl") == kept
    assert {path.name for path in Path().iterdir()} == {"0", "1", "k.jsonl", "r.jsonl"}


def test_no_pair_is_scored_by_a_model_that_saw_it():
    """These models learn their pairs by heart, and the pairs share nothing else."""
    pairs, settings = (
        unrelated_pairs(150),
        {"batch_tokens": 100, "epochs": 12, "context_penalty": 0.0},
    )
    seen = textmi.train(pairs, valid=pairs, test=pairs, config="tiny", settings=settings)
    assert np.mean(seen.score(pairs).pmi_bits) > 2
    found = textmi.filter_pairs(pairs * 2, config="tiny", settings=settings, min_bits=0)
    assert found.to_pandas().pmi_bits.mean() < 0.5


def test_under_200_pairs_the_pmi_decides(trained):
    found = textmi.filter_pairs(noisy_pairs(100), model=trained, encoder="none")
    assert found.keep.tolist() == [n % 5 > 0 for n in range(100)]
    assert found.threshold == found.threshold_bits == pytest.approx(np.log2(0.2 / 0.8), abs=0.1)
    assert "pmi_alone" in codes(found)


def test_a_clean_corpus_is_left_alone(cli, trained):
    corpus = write_tsv("p.tsv", generated_pairs(500, seed=8))
    said = cli(
        "filter", corpus, "--model", trained.path, "--encoder=none", "--out=k.tsv", "--json"
    ).json
    assert (said["kept"] > 495, said["threshold"], said["warnings"]) == (True, 0, [])


@pytest.mark.parametrize("count", [100, 400])
def test_copies_go_from_translations_however_many_rows_are_kept(trained, count):
    pairs = generated_pairs(count, seed=8)
    pairs[::25] = [(target, target.upper()) for _, target in pairs[::25]]
    found = textmi.filter_pairs(pairs, model=trained, encoder="none", keep_share=1)
    assert found.removed == {"copy": count // 25}


def test_the_users_own_rule(cli, trained):
    pairs = noisy_pairs(50)
    command = ("filter", write_tsv("p.tsv", pairs), "--model", trained.path, "--out", "k.tsv")
    bits = trained.score(pairs).pmi_bits
    for flags, keep in [
        (("--keep-share", 0.5), bits > np.median(bits)),
        (("--min-bits", 25), bits > 25),
    ]:
        cli(*command, *flags, "--overwrite")
        expected = write_tsv(
            "e.tsv", (pair for pair, kept in zip(pairs, keep, strict=True) if kept)
        )
        assert Path("k.tsv").read_text() == expected.read_text()


def test_kept_rows_are_unchanged(cli, trained):
    line = '{"n":1.50, "source":" %s ","target":"%s","more":{"a":[1e3]}}\n'
    text = "".join(line % pair for pair in generated_pairs(9))
    flags = ("--model", trained.path, "--min-bits=-1000")
    cli("filter", write("p.jsonl", text), "--out", "k.jsonl", *flags)
    assert Path("k.jsonl").read_text() == text


def test_copies_formulas_and_rows_that_cannot_be_scored(cli, trained):
    rows = [("=1+1", "two", "a"), ("Same text!", "same  text", "b"), ("", "x", "c")]
    corpus = write_tsv("p.tsv", [("source", "target", "reason"), *rows, ("bo", "fa " * 2000, "d")])
    command = ("filter", corpus, "--model", trained.path, "--min-bits=-1000", "--json")
    result = cli(*command, "--out", "k.csv")
    assert {"copies_kept", "formula_cells"} <= result.codes
    with Path("k.csv").open(newline="") as file:
        assert [row[0] for row in csv.reader(file)] == ["source", "'=1+1", "Same text!", "bo"]
    cli(*command, "--out", "k.tsv", "--drop-copies", "--removed", "r.jsonl")
    reasons = [(row["reason"], row["textmi_reason"]) for row in read_jsonl("r.jsonl")]
    assert reasons == [("b", "copy"), ("c", "empty")]


def test_text_that_a_tsv_cannot_hold_is_refused_before_training(cli):
    assert cli("filter", write("s", "a\tb\n"), write("t", "c\n"), "--out", "k.tsv").refused("a tab")


def test_aligned_files_come_out_aligned_with_grouping_off_too(cli, trained):
    pairs = noisy_pairs(40)
    files = [
        write(name, "".join(f"{pair[side]}\n" for pair in pairs)) for side, name in enumerate("ab")
    ]
    cli(
        "filter",
        *files,
        "--model",
        trained.path,
        "--min-bits=5",
        "--group=none",
        "--out",
        "ka",
        "kb",
    )
    kept = zip(*(Path(name).read_text().splitlines() for name in ("ka", "kb")), strict=True)
    assert list(kept) == [pair for n, pair in enumerate(pairs) if n % 5]
