"""Every result says which columns it read."""

import pytest
from support import generated_pairs, write, write_jsonl, write_tsv

import textmi

PAIRS = generated_pairs(80, seed=11)
READ = {"source": ["frage"], "target": "antwort"}


@pytest.fixture
def corpus():
    return write_jsonl("p.jsonl", [{"id": 1, "frage": y, "antwort": x} for y, x in PAIRS])


@pytest.mark.parametrize(
    ("command", "flags", "key"),
    [
        ("score", [], None),
        ("sanity", [], "real"),
        ("report", ["--out=r.html"], None),
        ("translate", ["--beam=1", "--out=t.txt", "--overwrite"], None),
    ],
)
def test_a_model_on_a_corpus(cli, trained, corpus, command, flags, key):
    result = cli(command, trained.path, corpus, *flags, "--json").json
    assert (result[key] if key else result)["columns"] == READ
    assert "frage → antwort" in cli(command, trained.path, corpus, *flags).out


def test_filter_and_compare(trained, corpus):
    filtered = textmi.filter_pairs(corpus, model=trained, min_bits=0)
    assert filtered.to_dict()["columns"] == vars(filtered.columns) == READ
    other = write_jsonl("q.jsonl", [{"de": y, "en": x} for y, x in generated_pairs(30, seed=12)])
    compared = textmi.compare(trained, corpus, other_corpus=other)
    assert compared.to_dict()["second"]["columns"] == {"source": ["de"], "target": "en"}
    assert "frage → antwort" in repr(filtered) and "de → en" in repr(compared)


def test_a_run_keeps_its_columns(cli, corpus):
    train = "train", corpus, "--config=tiny", "--epochs=1", "--folds=1", "--out=run"
    assert "frage → antwort" in cli(*train, "--dry-run").out
    result = cli(*train, "--both-directions", "--json").json
    assert result["columns"] == READ
    assert result["reverse"]["columns"] == {"source": ["antwort"], "target": "frage"}
    corpus.unlink()
    assert vars(textmi.load("run").estimate.columns) == READ
    assert cli("report", "run", "--out=r.html", "--json").json["columns"] == READ


def test_the_names_are_those_that_the_file_has(trained):
    def read(given, **flags):
        return trained.score(given, **flags).to_dict()["columns"]

    tasks = [{"system": "Be brief.", "instruction": y, "output": x} for y, x in PAIRS[:5]]
    assert read(tasks, group="none") == {"source": ["system", "instruction"], "target": "output"}
    wide = write_tsv("p.tsv", [(y, y, x) for y, x in PAIRS[:5]])
    by_position = read(wide, source_column=3, target_column=1, no_header=True)
    assert by_position == {"source": ["3"], "target": "1"}
    shards = [write("0.jsonl", "{}\n"), write_jsonl("1.jsonl", [{"a\x1b": "ziva", "b": "begu"}])]
    assert "a\\x1b → b" in repr(trained.score(shards, skip_bad_rows=True))
    assert read([write("a.de", "ziva begu\n"), write("a.en", "ribi bire\n")]) is None
