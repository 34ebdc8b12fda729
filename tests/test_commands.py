"""The commands' JSON keys, files and exit statuses."""

import csv
import io
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import sacrebleu
from scipy import stats
from support import (
    COMMAND,
    generated_pairs,
    new_pairs,
    open_run,
    read_jsonl,
    write,
    write_jsonl,
    write_tsv,
)

import textmi
from textmi.jobs import demo
from textmi.scorer import Example
from textmi.synthetic.planted import PlantedBits

ESTIMATE_KEYS = {"mi_bits", "ci95_bits", "h_x_bits", "h_x_given_y_bits", "pairs", "tokens"}
ESTIMATE_KEYS |= {"skipped", "warnings", "signature"}
PAIR_KEYS = ["index", "pmi_bits", "h_x_bits", "h_x_given_y_bits", "tokens", "skipped"]
PAIR_KEYS += ["pmi_bits_per_token", "ifd", "leaked", "explained_share"]
PAIRS = new_pairs(120, seed=3)


@pytest.fixture
def score(trained):
    return ("score", trained.path, write_tsv("p.tsv", PAIRS), "--json")


def model_pmi_bits(run, pairs):
    """Asks the network for one pair at a time, with no job or table between."""
    model = open_run(run).trainings[0].models
    all_bits = [model.token_bits([Example(*pair)])[0] for pair in pairs]
    return np.array([bits.marginal.sum() - bits.conditional.sum() for bits in all_bits])


def modules_after(code):
    command = [
        sys.executable,
        "-c",
        f"import atexit, sys; atexit.register(lambda: print(*sys.modules)); {code}",
    ]
    return {*subprocess.check_output(command, text=True).split()}


def test_help_imports_nothing_slow():
    loaded = modules_after("from textmi.cli import main; main(['train', '--help'])")
    assert "--both-directions" in loaded
    assert not {"torch", "numpy", "datasets", "pydantic"} & loaded


def test_scipy_s_larger_parts_wait_until_they_are_used():
    loaded = modules_after("import textmi; textmi.filter_pairs")
    assert "scipy" in loaded
    assert not {"scipy.optimize", "scipy.sparse", "scipy.special", "scipy.stats"} & loaded


def test_the_bounds_of_theorem_5_1_come_only_when_asked(cli, score):
    assert not {"h_x_bound95_bits", "bounds_vacuous"} & {*cli(*score).json}
    found = cli(*score, "--bounds").json
    for role in ("h_x", "h_x_given_y"):
        low, high = found[f"{role}_bound95_bits"]
        assert low <= found[f"{role}_bits"] < high
    assert found["bounds_vacuous"]


def test_the_demo_comes_near_the_truth_and_its_control_near_zero(cli, monkeypatch):
    monkeypatch.setattr(demo, "SPLIT_PAIRS", {"train": 5000, "valid": 100, "test": 600})
    result = cli("demo", "--set", "batch_tokens=400", "--json").json
    assert {*result} & {*result["shuffled"]} >= ESTIMATE_KEYS
    assert result["mi_bits"] == pytest.approx(result["true_mi_bits"], rel=0.08)
    assert abs(result["shuffled"]["mi_bits"]) < 0.3


def test_a_prepared_folder_with_groups(cli):
    Path("data").mkdir()
    for number, split in enumerate(["train", "valid", "test"]):
        pairs = enumerate(generated_pairs(60 - 10 * number, seed=number))
        records = [{"source": s, "target": t, "group": n % 4} for n, (s, t) in pairs]
        write_jsonl(f"data/{split}.jsonl", records)
    result = cli("train", "data", "--config", "tiny", "--out", "run", "--json").json
    assert ESTIMATE_KEYS | {"resumed_from_step"} <= {*result}
    assert result == json.loads(Path("run/result.json").read_text()) | {"run": "run"}
    assert (result["pairs"], result["groups"]) == (40, 4)
    # With groups of one size, the jackknife is Student's interval over the groups' means.
    means = model_pmi_bits(textmi.load("run"), generated_pairs(40, seed=2)).reshape(-1, 4).mean(0)
    expected = pytest.approx(stats.t.interval(0.95, 3, means.mean(), stats.sem(means)), abs=1e-3)
    assert result["ci95_bits"] == expected
    assert cli("score", "run", "data", "--json").json["ci95_bits"] == expected
    assert cli("score", "run", "data", "--split", "valid", "--json").json["pairs"] == 50


def read_scores(path):
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pylist()
    if path.suffix == ".jsonl":
        return read_jsonl(path)
    with path.open(newline="") as file:
        rows = csv.DictReader(file, delimiter="\t" if path.suffix == ".tsv" else ",")
        return [{key: value or None for key, value in row.items()} for row in rows]


@pytest.mark.parametrize("ending", ["jsonl", "tsv", "csv", "parquet"])
def test_one_row_for_each_input_row(cli, trained, ending):
    rows = [PAIRS[0], ("", "alone"), ("bo", "fa " * 2000), *PAIRS[1:5]]
    out = Path(f"scores.{ending}")
    result = cli("score", trained.path, write_tsv("p.tsv", rows), "--pairs", out, "--json").json
    written = read_scores(out)
    assert list(written[0]) == PAIR_KEYS
    assert [int(row["index"]) for row in written] == list(range(7))
    assert [row["skipped"] for row in written[:4]] == [None, "empty", "too_long", None]
    assert written[1]["pmi_bits"] is written[2]["h_x_bits"] is None
    bits = [float(row["pmi_bits"]) for row in written if not row["skipped"]]
    assert bits == pytest.approx(model_pmi_bits(trained, PAIRS[:5]), abs=1e-3)
    (direct,) = open_run(trained).trainings[0].models.token_bits([Example(*PAIRS[0])])
    alone, informed, tokens = sum(direct.marginal), sum(direct.conditional), len(direct.ends)
    expected = {
        "h_x_bits": alone,
        "h_x_given_y_bits": informed,
        "tokens": tokens,
        "pmi_bits_per_token": (alone - informed) / tokens,
        "ifd": informed / alone,
        "explained_share": 1 - informed / alone,
    }
    assert {key: float(written[0][key]) for key in expected} == pytest.approx(expected, abs=1e-3)
    assert result["mi_bits"] == pytest.approx(np.mean(bits))
    assert result["skipped"] == {"empty": 1, "too_long": 1}
    assert {path.name for path in Path().iterdir()} == {"p.tsv", out.name}


@pytest.mark.parametrize("ending", ["jsonl", "csv", "parquet"])
def test_scores_can_stand_beside_the_inputs_own_columns(cli, trained, ending):
    pairs = [PAIRS[0], ("", "alone"), *PAIRS[1:4]]
    rows = [("id", "source", "target"), *((f"r{n}", *pair) for n, pair in enumerate(pairs))]
    score = "score", trained.path, write_tsv("p.tsv", rows), "--with-columns"
    assert cli(*score).refused("--pairs")
    out = Path(f"scores.{ending}")
    assert cli(*score, "--pairs", out).status == 0
    written = read_scores(out)
    assert list(written[0]) == [*rows[0], *PAIR_KEYS]
    assert [(row["id"], row["target"]) for row in written] == [row[::2] for row in rows[1:]]
    bits = [float(row["pmi_bits"] or "nan") for row in written]
    assert np.isnan(bits.pop(1))
    assert bits == pytest.approx(model_pmi_bits(trained, PAIRS[:4]), abs=1e-3)


def test_each_word_has_the_bits_of_its_own_tokens(cli, trained):
    rows = [*PAIRS[:3], ("bo", "unseen  wörds ☃")]
    cli("score", trained.path, write_tsv("p.tsv", rows), "--pairs", "s.jsonl", "--words")
    model = open_run(trained).trainings[0].models
    for (source, target), row in zip(rows, read_jsonl("s.jsonl"), strict=True):
        assert row["words"] == [*target.split(), ""]
        (bits,) = model.token_bits([Example(source, target)])
        word_ends = [word.end() for word in re.finditer(r"\S+", target)]
        for column, costs in (
            ("word_h_x_bits", bits.marginal),
            ("word_h_x_given_y_bits", bits.conditional),
            ("word_bits", bits.marginal - bits.conditional),
        ):
            so_far = [costs[:-1][bits.ends[:-1] <= end].sum() for end in word_ends]
            assert np.cumsum(row[column]) == pytest.approx([*so_far, costs.sum()], abs=1e-3)


def test_an_estimate_for_each_value_of_a_column(cli, trained):
    records = [{"source": s, "target": t, "domain": "ab"[n % 2]} for n, (s, t) in enumerate(PAIRS)]
    score = ("score", trained.path, write_jsonl("p.jsonl", records), "--json", "--by")
    expected = model_pmi_bits(trained, PAIRS[1::2]).mean()
    assert cli(*score, "domain").json["by"]["b"]["mi_bits"] == pytest.approx(expected, abs=1e-3)
    assert cli(*score, "length").json["by"]["6-10 words"]["pairs"] == len(PAIRS)
    assert cli(*score, "talk").refused("domain")
    records[-1]["talk"] = records[-2]["talk"] = "late"
    write_jsonl("p.jsonl", records)
    assert {name: own["pairs"] for name, own in cli(*score, "talk").json["by"].items()} == {
        "": 118,
        "late": 2,
    }


def test_the_contrastive_bound_saturates(cli, score):
    found = cli(*score, "--contrastive").json["contrastive"]
    assert 4.9 < found["bound_bits"] <= found["ceiling_bits"] == 5
    assert found["p_value"] < 0.001


def test_a_slip_is_located(cli, trained):
    sources, targets = zip(*generated_pairs(301, seed=4), strict=True)
    files = (
        write("s", "\n".join(sources[:150] + sources[151:])),
        write("t", "\n".join(targets[:300])),
    )
    result = cli("score", trained.path, *files, "--json")
    assert "near line 151" in result.err
    assert {"pmi_collapse", "many_unrelated", "negative_estimate"} <= result.codes
    assert result.json["unrelated_share"] == pytest.approx(0.5, abs=0.03)


def test_swapped_sides_are_unlike_the_training_data(cli, score):
    assert "unlike_training" not in cli(*score).codes
    assert "unlike_training" in cli(*score, "--source-column", 2, "--target-column", 1).codes


def test_an_output_that_is_an_input_is_refused(cli, score):
    Path("link.tsv").symlink_to("p.tsv")
    before = Path("p.tsv").read_bytes()
    for name in ("p.tsv", "link.tsv"):
        assert cli(*score, "--pairs", name).refused("also an input")
    assert Path("p.tsv").read_bytes() == before


def test_a_closed_pipe_ends_quietly(trained):
    with subprocess.Popen(
        [*COMMAND, "table", trained.path], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.close()
        assert b"Error" not in process.stderr.read()
    assert process.returncode == 0


def test_shards_and_resuming_give_the_whole(cli, trained):
    score = ("score", trained.path, write_tsv("p.tsv", PAIRS * 70), "--json", "--pairs")
    assert [cli(*score, "s.jsonl", "--shard", f"{n}/3").json["rows"] for n in (1, 3)] == [4096, 208]
    last = sorted(Path("s.jsonl.parts").glob("*/[0-9]*"))[-1]
    content = last.read_bytes()
    last.write_bytes(content[:500])
    assert cli(*score, "s.jsonl", "--resume").refused(
        "damaged", last.name
    )  # so it is not scored again
    last.write_bytes(content)
    expected = model_pmi_bits(trained, PAIRS)
    result, rows = cli(*score, "s.jsonl", "--resume").json, read_jsonl("s.jsonl")
    assert (result["pairs"], result["mi_bits"]) == pytest.approx((8400, expected.mean()), abs=1e-3)
    assert [row["index"] for row in rows] == list(range(8400))
    assert [row["pmi_bits"] for row in rows] == pytest.approx(np.tile(expected, 70), abs=1e-3)


def test_sanity_passes_and_the_dose_curve_rises_under_its_ceiling(cli):
    # A plain code, which a tiny model finds even when half of the pairs are unrelated.
    codes = PlantedBits([""] * 3000, [""] * 3000, code_words=2)
    pairs = codes.sample(3000, np.random.default_rng(0))
    settings = {"batch_tokens": 150, "epochs": 4}
    textmi.train(pairs, config="tiny", settings=settings, out="run")
    outcome = cli("sanity", "run", "--dose", "--json")
    result = outcome.json
    assert outcome.status == 0
    assert result["passed"] and result["distinguishable_from_zero"]
    assert abs(result["shuffled"]["mi_bits"]) < 0.5
    assert result["mismatched"]["mi_bits"] < -5
    found_bits = np.array([point["mi_bits"] for point in result["dose"]])
    assert (found_bits < np.linspace(0, codes.mi_bits, 5) + 0.5).all()
    assert 1 < found_bits[2] < found_bits[3] < found_bits[4]
    assert found_bits[4] == pytest.approx(codes.mi_bits, abs=0.5)
    assert result == json.loads(Path("run/sanity.json").read_text())
    assert [row["pairing"] for row in cli("table", "run", "--json").json["rows"]] == [
        "real",
        "shuffled",
    ]
    stored = Path("run/controls/intact-0.json")
    for control_bits, meaning in ((-9.0, "probably low"), (9.0, "inflated")):
        control = {"mi_bits": control_bits, "ci95_bits": [control_bits - 1, control_bits + 1]}
        stored.write_text(json.dumps(json.loads(stored.read_text()) | control))
        failed = cli("sanity", "run")
        assert failed.status == 1
        assert "FAILED" in failed.out and meaning in failed.out
        assert cli("report", "run").status == 0
        assert meaning in Path("report.html").read_text(encoding="utf-8")


def test_sanity_on_another_corpus_trains_nothing(trained):
    result = textmi.sanity(trained, PAIRS)
    assert (result.passed, result.shuffled, result.real.pairs) == (True, None, len(PAIRS))


def test_names_stay_text_in_each_table(cli, trained):
    name = "=a_b|c&d"
    shutil.copytree(trained.path, name)
    table = ("table", name, "--paper", "--format")
    assert r"=a\_b\|c\&d" in cli(*table, "markdown").out
    assert r"=a\_b\textbar{}c\&d" in cli(*table, "latex").out
    rows = list(csv.DictReader(io.StringIO(cli(*table, "csv").out)))
    assert rows[0]["name"] == f"'{name}"
    assert [float(row["mi_bits"]) for row in rows[1:]] == [120.34, -2.38, 54.72, -2.64]
    assert f"{trained.estimate.mi_bits:.2f}" in cli(*table, "text").out


def test_compare(cli, trained):
    compare = ("compare", trained.path, write_tsv("p.tsv", PAIRS), "--json")
    weak = textmi.train(generated_pairs(4000)[:120], config="tiny")
    models = cli(*compare, "--other-model", weak.path).json
    gaps = model_pmi_bits(trained, PAIRS) - model_pmi_bits(weak, PAIRS)
    assert models["difference_bits"] == pytest.approx(gaps.mean(), abs=1e-3)
    assert models["p_value"] < 1e-6
    assert "weak q(X)" not in str(models["warnings"])
    corpora = cli(*compare, "--other-corpus", write_tsv("q.tsv", generated_pairs(200, 9))).json
    assert corpora["comparable"]
    assert corpora["ci95_bits"][0] < 0 < corpora["ci95_bits"][1]


def test_translate(cli, trained):
    result = cli("translate", trained.path, write_tsv("p.tsv", PAIRS), "--json").json
    targets = [target for _, target in PAIRS]
    assert np.mean(np.array(result["translations"]) == targets) > 0.3
    expected = sacrebleu.corpus_bleu(result["translations"], [targets])
    assert result["bleu"] == pytest.approx(expected.score)
    assert result["bleu"] > 60
    sources = write("sources.de", f"{PAIRS[0][0]}\n\n{PAIRS[1][0]}\n")
    first, second = result["translations"][:2]
    assert cli("translate", trained.path, sources).out == f"{first}\n\n{second}\n"
