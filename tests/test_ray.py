"""On a real local Ray, in a network that has only the loopback."""

import json
import os
import re
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pandas as pd
import pytest
from support import ROOT, noisy_pairs, write, write_jsonl, write_tsv
from tiny_models import saved_model

import textmi
from benchmarks.survival.isolated import can_isolate, isolated

PAIRS = noisy_pairs(4400)
EXAMPLES = re.findall(
    r"```python\n(.*?)```", (ROOT / "docs" / "large-corpora.md").read_text(), re.DOTALL
)
# One Ray serves all the commands, since it is slow to start.
SESSION = """
import io, json, sys, torch
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from textmi.cli import main
from textmi.jobs.ray_workers import on_ray, place_workers

def outcome(command):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        return main([*command, "--ray"]), out.getvalue(), err.getvalue()

commands, example = json.loads(sys.argv[1])
with on_ray(None, None, Path(".")):
    outcomes, names = [*map(outcome, commands)], {}
    assert torch.cuda.is_available() or place_workers(None) == ("cpu", 2)
    tables = (Path(f"/proc/net/{kind}").read_text().splitlines()[1:] for kind in ("tcp", "tcp6"))
    listening = [row.split()[1] for rows in tables for row in rows if row.split()[3] == "0A"]
    exec(example, names)
kept = [row["id"] for row in names["clean"]]
Path("session.json").write_text(json.dumps([outcomes, listening, kept]))
"""


@pytest.fixture
def kept_ids(trained):
    """The files that the manual's examples read."""
    pd.DataFrame(PAIRS[:300], columns=["source", "target"]).assign(id=range(300)).to_parquet(
        "pairs.parquet"
    )
    return (
        textmi.filter_pairs(
            PAIRS[:300], model=trained, encoder=saved_model("bert"), save="my-filter"
        )
        .keep.nonzero()[0]
        .tolist()
    )


def test_ray_gives_what_one_process_does(cli, trained, kept_ids, monkeypatch):
    if not (can_isolate() or os.environ.get("TEXTMI_NEEDS_RAY")):
        pytest.skip("a network namespace cannot be made here")
    files = write_tsv("a.tsv", PAIRS[:4200]), write_tsv("b.tsv", PAIRS[4200:])
    records = [{"source": y, "target": x} for y, x in PAIRS[:60]]
    for name in ("c.jsonl", "d.jsonl"):
        write(name, write_jsonl(name, records).read_text() + "{broken\n")

    def commands(out):
        Path(out).mkdir()
        return [
            ["score", str(trained.path), *map(str, files), "--pairs", f"{out}/s.jsonl", "--json"],
            [
                "filter",
                "?.tsv",
                "--model=my-filter",
                "--keep-share=0.7",
                f"--out={out}/k/",
                "--json",
            ],
            ["score", str(trained.path), "c.jsonl", "d.jsonl", "--pairs", f"{out}/never.jsonl"],
        ]

    # As on Apple Silicon, Ray counts a GPU that is not CUDA's.
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"CPU": 2, "GPU": 1}')
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "99")  # Ray needs an id for it, and CUDA finds none
    asked = json.dumps([commands("many"), EXAMPLES[1]])
    subprocess.run(isolated(sys.executable, "-c", SESSION, asked), check=True, timeout=600)
    outcomes, listening, example_ids = json.loads(Path("session.json").read_text())
    expected = [cli(*command) for command in commands("one")]
    assert [tuple(own[:2]) for own in outcomes] == [own[:2] for own in expected]
    assert expected[2].refused("c.jsonl, line 61", "--skip-bad-rows")
    assert outcomes[2][2].endswith(expected[2].err)
    one, many = (
        {
            path.relative_to(out): path.read_bytes()
            for path in Path(out).rglob("*")
            if path.is_file()
        }
        for out in ("one", "many")
    )
    assert many == one and len(one) == 3
    assert {address.split(":")[0][-8:] for address in listening} == {"0100007F"}
    assert sorted(example_ids) == kept_ids


def test_the_manuals_other_pipelines(kept_ids, monkeypatch, tmp_path):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    exec(EXAMPLES[0], names := {})
    assert list(names["clean"]["id"]) == kept_ids
    subprocess.run([sys.executable, write("steps.py", EXAMPLES[2])], check=True)
    assert pd.read_parquet("clean").text.tolist() == [PAIRS[n][1] for n in kept_ids]


def test_a_cluster_that_is_not_there(cli, trained):
    score = "score", trained.path, write_tsv("p.tsv", PAIRS[:9]), "--pairs=s.jsonl", "--ray"
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        threading.Thread(target=lambda: server.accept()[0].sendall(b"HTTP/1.1 400")).start()
        assert cli(*score, address).refused("Cannot reach", address)
    assert cli(*score, address).refused("Cannot reach", "refused")
    assert cli(*score, "ray://127.0.0.1:10001").refused("HOST:PORT")
    assert [path.name for path in Path().iterdir()] == ["p.tsv"]
