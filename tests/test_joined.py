"""A pretrained model joined to a scratch one. The base is a small random Llama."""

import math
import shutil
from collections import Counter
from pathlib import Path
from string import ascii_lowercase

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import generated_pairs, new_pairs, open_run, read_corpus, stored_splits, write_tsv
from tiny_models import direct_bits, saved_model

import textmi
from textmi.models.joined.budget import tuning_splits
from textmi.models.joined.join import Join
from textmi.models.pretrained.casing import Casing
from textmi.scorer import Example

SMALL = {"epochs": 4, "width": 32, "dropout": 0.0, "batch_tokens": 300, "tuning_tokens": 4000}
TEST = new_pairs(100, seed=2)


@pytest.fixture(scope="module")
def joined(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("joined"))
        # Few classes, so that many tokens are left to the base.
        settings = SMALL | {"base": saved_model("llama")[3:], "joined_vocabulary": 20}
        splits = {"valid": generated_pairs(100, seed=1), "test": TEST}
        return textmi.train(
            generated_pairs(2000), **splits, settings=settings, out=Path("run").resolve()
        )


def test_it_beats_each_member_and_none_beats_the_truth(joined):
    from support import FAMILY

    truth = np.mean([bits.total_bits for bits in FAMILY.token_bits(TEST)], axis=0)
    found = joined.estimate
    assert [member.recipe for member in found.members] == ["llama", "lstm"]
    assert truth[0] < found.h_x_bits < min(own.h_x_bits for own in found.members)
    assert truth[1] < found.h_x_given_y_bits < min(own.h_x_given_y_bits for own in found.members)
    assert sum(own.marginal_share for own in found.members) == pytest.approx(1)


def test_the_base_alone_scores_as_the_library_does(joined, monkeypatch):
    from test_tuning import rebuilt

    monkeypatch.chdir(joined.path.parent)
    source, target = TEST[0]
    (bits,) = open_run(joined).scorer.token_bits([Example(source, target)])
    prompts = {"marginal": "Target:", "conditional": f"Source: {source}\nTarget:"}
    for (role, prompt), found in zip(prompts.items(), bits.total_bits_by_member[0], strict=True):
        model = rebuilt("llama", f"members/base/{role}", "lora")
        assert found == pytest.approx(direct_bits(*model, prompt, f" {target}</s>"), abs=0.01)


def test_each_step_is_a_distribution_and_decoding_agrees_with_scoring(joined):
    """Decoding has its own path, which sees no later token and no other pair."""
    role = open_run(joined).trainings[0].models.conditional
    examples = [Example(*TEST[0]), Example(f"{TEST[1][0]} Zürich 17", f"Zürich {TEST[1][1]}")]
    items = [informed for *_, informed in role.tokens.items(examples)]
    for place, (bits, _) in enumerate(role.bits(items)):
        ranks = torch.tensor([[0, *items[place].scratch.target, 0]])
        with torch.no_grad():
            decoding = role.start_decoding(items)
            decoding.keep(torch.tensor([place]))
            log_q = torch.cat([decoding.log_q(ranks[:, : n + 1]) for n in range(len(bits))])
        assert log_q.exp().sum(1).tolist() == pytest.approx([1] * len(bits), abs=1e-4)
        found = -log_q.gather(1, ranks[0, 1:, None])[:, 0] / math.log(2)
        assert found.tolist() == pytest.approx(bits.tolist(), abs=0.01)


def test_a_moved_run_scores_translates_and_reports(joined, cli):
    shutil.copytree(joined.path, "moved")
    run = textmi.load("moved")
    scores = run.score(TEST, words=True)
    assert scores.estimate.mi_bits == pytest.approx(joined.estimate.mi_bits, abs=1e-3)
    assert scores.words[0] == [*TEST[0][1].split(), ""]
    assert scores.h_x_bits[0] == pytest.approx(
        run.score([("zz", TEST[0][1])]).h_x_bits[0], abs=1e-3
    )
    mismatched = [(source, TEST[n + 1][1]) for n, (source, _) in enumerate(TEST[:20])]
    assert run.translate(TEST[:20], beam=2).chrf > run.translate(mismatched, beam=2).chrf
    assert cli("report", "moved").status == 0
    assert "The models behind it" in Path("report.html").read_text()
    assert cli("score", "moved", write_tsv("long.tsv", [("a " * 900, "b")])).refused("too_long")


def test_a_stopped_run_resumes_in_either_model(cli, signal_at):
    corpus, base = write_tsv("p.tsv", generated_pairs(120)), saved_model("llama")[3:]
    train = "train", corpus, f"--set=base={base}", "--epochs=1", "--folds=2", "--resume", "--json"
    whole = cli(*train, "--out=whole").json
    for step in (1, 5):
        signal_at(step)
        assert cli(*train, "--out=broken").status == 130
    assert cli(*train, "--out=broken").json["mi_bits"] == pytest.approx(whole["mi_bits"], abs=1e-6)
    assert (whole["pairs"], len(whole["members"])) == (120, 2)


@pytest.mark.parametrize("flags", [["--given-column=z"], ["--labels", "--target-column=z"]])
def test_a_third_text_and_labels(cli, flags):
    rows = [(*pair, pair[0][0]) for pair in generated_pairs(150)]
    corpus = write_tsv("p.tsv", [("source", "target", "z"), *rows])
    base = f"--set=base={saved_model('gpt2')[3:]}"
    trained = cli(
        "train", corpus, base, "--epochs=2", "--folds=1", "--out=run", "--json", *flags
    ).json
    held_out = {row["source"] for row in stored_splits(textmi.load("run"))["test"]}
    keys = ("source", "target", "z")
    test = [dict(zip(keys, row, strict=True)) for row in rows if row[0] in held_out]
    if "--labels" in flags:  # q(X) is then the labels' frequencies in training
        counts = Counter(row["target"] for row in stored_splits(textmi.load("run"))["train"])
        costs = [-math.log2(counts[row["z"]] / counts.total()) for row in test if counts[row["z"]]]
        assert trained["h_x_bits"] == pytest.approx(np.mean(costs))
        assert trained["accuracy"] is not None
    else:  # q(X|Z) reads Z, and does not read Y
        changed = [test[0], test[0] | {"source": "other"}, test[0] | {"z": "other"}]
        as_is, other_y, other_z = textmi.load("run").score(changed, given_column="z").h_x_bits
        assert as_is == pytest.approx(other_y, abs=1e-4)
        assert abs(as_is - other_z) > 1e-3
        assert trained["given"] == "z"


def opinions(steps):
    """Of two members and a contrast, on 12 classes, with each step's place in its text."""
    generator = torch.Generator().manual_seed(0)
    experts = torch.randn(steps, 3, 12, generator=generator).mul(2).log_softmax(2)
    return experts, torch.arange(steps) % 20


def fitted_join(experts, places, true_log_q):
    """On classes drawn from the truth. Also gives the nats that it spends, and the truth's."""
    answers = torch.multinomial(true_log_q.exp(), 1, generator=torch.Generator().manual_seed(1))
    join = Join(2, 1, torch.full((12,), -math.log(12)))
    join.fit(experts, answers, places)
    log_q = join(experts, answers, join.cues(experts, places))
    return join, -log_q.mean().item(), -true_log_q.gather(1, answers).mean().item()


def test_the_join_finds_the_powers_that_made_the_data(monkeypatch):
    monkeypatch.setattr("textmi.models.joined.join.CHUNK_CELLS", 200_000)
    experts, places = opinions(20_000)
    true_log_q = (torch.tensor([0.6, 0.8, -0.4]) @ experts).log_softmax(1)
    join, nats, true_nats = fitted_join(experts, places, true_log_q)
    assert nats == pytest.approx(true_nats, abs=0.005)
    assert join.shares.tolist() == pytest.approx([0.6 / 1.4, 0.8 / 1.4], abs=0.04)


def test_the_join_follows_one_member_in_a_texts_opening_and_the_other_after_it():
    experts, places = opinions(5000)
    true_log_q = experts[:, 1].where(places[:, None] < 5, experts[:, 0])
    join, nats, true_nats = fitted_join(experts, places, true_log_q)
    assert nats == pytest.approx(true_nats, abs=0.05)
    assert join.shares.tolist() == pytest.approx([0.75, 0.25], abs=0.04)


def test_the_join_learns_whom_to_follow_where_equally_sure_members_disagree():
    experts, places = opinions(5000)
    near = (experts[:, 0] + 0.25 * experts[:, 2]).log_softmax(1)
    far = torch.arange(len(experts))[:, None] // 20 % 2 == 0
    experts[:, 1] = experts[:, 1].where(far, near)
    true_log_q = experts[:, 1].where(far, (2 * experts[:, 0]).log_softmax(1))
    _, nats, true_nats = fitted_join(experts, places, true_log_q)
    assert nats == pytest.approx(true_nats, abs=0.03)


def test_a_scratch_marginal_cannot_help_the_conditional_role():
    experts, places = opinions(2000)
    assert fitted_join(experts, places, experts[:, 2])[1] > math.log(12) - 0.02


@given(st.text(st.sampled_from("aAßẞǅİıſµȺⱥΣςя1 ") | st.characters()))
def test_exchanging_cases_loses_nothing(text):
    casing, example = Casing(("target",)), Example(text, text)
    assert casing.shown(casing.shown(example)) == example
    assert len(casing.shown(example).target) == len(text)


def test_text_in_capitals_is_read_as_lower_case_and_copied_across_case():
    pairs = [Example("Acme Corp said so", "ACME BUYS 3 MILLS")] * 3
    casing = Casing.of(pairs)
    assert casing.shown(pairs[0]) == Example("Acme Corp said so", "acme buys 3 mills")
    assert casing.copyable("Acme Corp") == " Acme Corp acme corp"
    assert Casing.of([Example("a", "Acme Buys Mills")]).copyable("a MILL") == " a MILL A Mill"


def test_the_base_is_tuned_on_one_of_a_pairs_near_copies_and_on_all_of_a_sources_targets(joined):
    tokens = open_run(joined).trainings[0].models.marginal.tokens
    words = np.random.default_rng(0).choice(list(ascii_lowercase), (200, 2, 30))
    pairs = [("".join(y), "".join(x)) for y, x in words]
    numbered = [(f"{y} {n}", f"{x} {n}") for y, x in pairs[:50] for n in range(4)]
    answered = [(pairs[50 + n // 3][0], x) for n, (_, x) in enumerate(pairs[50:])]
    splits = dict.fromkeys(("train", "valid"), read_corpus(numbered + answered))
    chosen = [e[:2] for e in tuning_splits(splits, tokens.framing, 10**7)["train"].examples()]
    assert [y[:30] for y, _ in chosen[:50]] == [y for y, _ in pairs[:50]]
    assert chosen[50:] == answered
