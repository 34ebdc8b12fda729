"""The filter inside other programs: a shell's pipe, and OpusFilter."""

import io
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from opusfilter.opusfilter import OpusFilter
from support import COMMAND, ROOT, generated_pairs, read_jsonl, unrelated_pairs, write, write_tsv

import textmi

PAIRS = generated_pairs(600, seed=6)
PAIRS[::5] = unrelated_pairs(120)
GOOD = [pair for row, pair in enumerate(PAIRS) if row % 5]


def test_a_pipe_is_filtered_beyond_the_rows_that_were_learned_from(trained):
    flags = "--train-pairs=300", "--scores=s.jsonl", "--encoder=none"
    done = subprocess.run(
        [*COMMAND, "filter", "-", "--out=-", "--model", trained.path, *flags],
        input=write_tsv("p.tsv", PAIRS).read_text(),
        capture_output=True,
        text=True,
        check=True,
    )
    kept = [tuple(line.split("\t")) for line in done.stdout.splitlines()]
    assert kept == [p for p, row in zip(PAIRS, read_jsonl("s.jsonl"), strict=True) if row["kept"]]
    assert len(set(kept) ^ set(GOOD)) < 12
    assert "Kept" in done.stderr


@pytest.mark.parametrize(
    ("form", "header", "line"),
    [
        ("tsv", "", "{}\t{}\n"),
        ("csv", "source,target,note\n", '{},"{}","two\nlines"\n'),
        ("jsonl", "", '{{"n": 1.50, "source":"{}", "target":"{}"}}\n'),
    ],
)
def test_streamed_rows_come_out_as_they_went_in(cli, trained, monkeypatch, form, header, line):
    def text(pairs):
        return header + "".join(line.format(*pair) for pair in pairs)

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text(PAIRS[:30]).encode())))
    result = cli("filter", "-", "--model", trained.path, "--min-bits=3", "--format", form)
    bits = trained.score(PAIRS[:30]).pmi_bits
    assert result.out == text(pair for row, pair in enumerate(PAIRS[:30]) if bits[row] >= 3)


def test_what_a_stream_cannot_do_is_refused(cli, trained):
    assert cli("filter", "-").refused("trained", "--model")
    assert cli("filter", "-", "--model", trained.path, "--keep-share=0.5").refused("only once")


def test_opusfilter_runs_the_documented_configuration(trained):
    page = (ROOT / "docs" / "filtering.md").read_text()
    config = yaml.safe_load(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    step = config["steps"][0]["parameters"]
    step["filters"][0]["TextmiFilter"] |= {"model": str(trained.path), "encoder": "none"}
    for side, name in enumerate(step["inputs"]):
        write(name, "".join(f"{pair[side]}\n" for pair in PAIRS))
    scoring = {"inputs": step["inputs"], "output": "s.jsonl", "filters": step["filters"]}
    config["steps"].append({"type": "score", "parameters": json.loads(json.dumps(scoring))})
    OpusFilter(config).execute_steps()
    ours = textmi.filter_pairs(PAIRS, model=trained, encoder="none").to_pandas()
    kept = zip(*(Path(name).read_text().splitlines() for name in step["outputs"]), strict=True)
    assert list(kept) == [pair for pair, stays in zip(PAIRS, ours.kept, strict=True) if stays]
    scores = [row["TextmiFilter"] for row in read_jsonl("s.jsonl")]
    assert scores == pytest.approx(list(ours.score), abs=1e-3)
