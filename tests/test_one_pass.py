"""A pretrained model that reads each row once. It is a small one with random weights."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from support import FAMILY, generated_pairs, new_pairs, read_corpus, write_tsv
from test_tuning import rebuilt
from tiny_models import direct_bits, saved_model
from torch.optim.optimizer import register_optimizer_step_post_hook

import textmi
from textmi.models.one_pass import opinion
from textmi.models.one_pass.schedule import Round, Schedule, opening_again
from textmi.models.one_pass.source_trial import uses_sources
from textmi.models.one_pass.tokens import RoleFraming
from textmi.models.one_pass.tuning import Pass
from textmi.models.pretrained.base import Base, find_revision
from textmi.models.pretrained.casing import Casing
from textmi.scorer import Example
from textmi.training.products import FrozenMatrix

pytestmark = pytest.mark.usefixtures("few_folds")
READING = {"reads_source": "always"}


def trained(pairs, kind="llama", settings=READING, **options):
    base = kind if Path(kind).exists() else saved_model(kind)[3:]
    return textmi.train(pairs, config="one-pass", settings={"base": base} | settings, **options)


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_the_tuned_model_scores_as_the_library_does_and_the_whole_beats_it(kind):
    pairs, new = generated_pairs(120), new_pairs(12, seed=2)
    run = trained(pairs, kind, out="run")
    truth = np.mean([bits.total_bits for bits in FAMILY.token_bits(pairs)], axis=0)
    (base,) = run.estimate.members
    assert truth[0] < run.estimate.h_x_bits < base.h_x_bits
    assert truth[1] < run.estimate.h_x_given_y_bits < run.estimate.h_x_bits - 3
    (alone,) = textmi.load(shutil.copytree("run", "moved")).score(new).estimate.members
    for role, prompt, bits in (
        ("marginal", "Target:", alone.h_x_bits),
        ("conditional", "{} =", alone.h_x_given_y_bits),
    ):
        model = rebuilt(kind, role, "lora")
        expected = [direct_bits(*model, prompt.format(y), f" {x}</s>") for y, x in new]
        assert bits == pytest.approx(np.mean(expected), abs=0.05)
    mismatched = [(source, new[n - 1][1]) for n, (source, _) in enumerate(new)]
    assert run.translate(new, beam=2).chrf > run.translate(mismatched, beam=2).chrf


def test_a_row_is_scored_before_it_is_learned():
    """At this rate, a model that had learned a row would give it other bits."""
    pairs, settings = generated_pairs(40), READING | {"tuning_rate": 0.05}
    changed = [*pairs[:5], (pairs[5][0], f"{pairs[5][1]} {pairs[6][1]}"), *pairs[6:]]
    runs = [trained(each, settings=settings, out=f"{n}") for n, each in enumerate((pairs, changed))]
    passes = [sorted((run.path / "splits").glob("marginal-*")) for run in runs]
    states = [
        stored_states(paths, corpus) for paths, corpus in zip(passes, (pairs, changed), strict=True)
    ]
    assert torch.allclose(states[0][5], states[1][5], atol=1e-2)
    assert not all(torch.allclose(states[0][n], states[1][n], atol=1e-2) for n in range(40))


def stored_states(paths, pairs):
    """Each row's state before its second token."""
    from safetensors import safe_open
    from transformers import AutoTokenizer

    tokeniser, states = AutoTokenizer.from_pretrained("llama"), {}
    for path in paths:
        with safe_open(path, "pt") as stored:
            rows = json.loads(stored.metadata()["progress"])[2]
            lengths = [len(tokeniser(f" {pairs[row][1]}").input_ids) + 1 for row in rows]
            by_row = stored.get_tensor("forecasts/states").split(lengths)
            states |= {row: each[1].float() for row, each in zip(rows, by_row, strict=True)}
    return states


@pytest.mark.parametrize("groups", [3, 10, 200])
def test_a_group_is_scored_whole_before_any_of_it_is_learned(groups):
    talks = np.random.default_rng(0).integers(groups, size=200)
    frame = pd.DataFrame(generated_pairs(200), columns=["source", "target"]).assign(talk=talks)
    schedule = Schedule.of(read_corpus(frame, group="talk").profile, (0, 0))
    rounds = schedule.rounds(schedule.order, np.full(200, 5), batch_pairs=8)
    assert sorted(np.concatenate([each.scored for each in rounds])) == list(range(200))
    for one_pass in (rounds, opening_again(rounds)):
        learned = set()
        for each in one_pass:
            assert not learned & set(talks[each.scored])
            learned |= set(talks[each.learned])
    assert all(len(set(schedule.folds[talks == talk])) <= 1 for talk in range(groups))
    assert schedule.order[0] in opening_again(rounds)[-1].scored


def test_a_stopped_run_resumes_to_the_same_figure(cli, signal_at):
    corpus, base = write_tsv("p.tsv", generated_pairs(60)), saved_model("llama")[3:]
    train = "train", corpus, "--config=one-pass", f"--set=base={base}", "--set=reads_source=always"
    whole = cli(*train, "--out=whole", "--json").json
    for step in (2, 5):
        signal_at(step)
        assert cli(*train, "--out=broken", "--resume").status == 130
    resumed = cli(*train, "--out=broken", "--resume", "--json").json
    assert resumed["resumed_from_step"] >= 7
    assert resumed["mi_bits"] == pytest.approx(whole["mi_bits"], abs=1e-6)


def test_without_the_source_one_pass_serves_both_roles_and_the_control():
    run = trained(generated_pairs(100), settings={"reads_source": "never"})
    (base,) = run.estimate.members
    assert (base.mi_bits, run.estimate.mi_bits > 3) == (0, True)
    steps = []
    with register_optimizer_step_post_hook(lambda optimiser, *_: steps.append(optimiser)):
        checked = textmi.sanity(run)
    assert not any("share" in optimiser.param_groups[0] for optimiser in steps)
    assert checked.shuffled.h_x_bits == pytest.approx(run.estimate.h_x_bits, abs=1e-4)
    for kept in (run.path / "splits").glob("marginal-*"):
        kept.unlink()
    shutil.rmtree(run.path / "controls")
    again = textmi.sanity(run).shuffled
    assert again.mi_bits == pytest.approx(checked.shuffled.mi_bits, abs=1e-4)


def test_overwriting_leaves_nothing_of_the_earlier_corpus():
    trained(generated_pairs(20), out="run")
    assert list(Path("run/splits").glob("marginal-*"))
    textmi.train(generated_pairs(20, seed=1), config="counts", out="run", overwrite=True)
    names = {path.name for path in Path("run/splits").iterdir()}
    assert names == {"test.arrow", "test-columns.arrow"}


def test_the_source_is_read_only_by_a_model_that_gains_by_it():
    saved_model("llama")
    framing = RoleFraming(Base.load("llama", torch.device("cpu"), find_revision("llama")), Casing())

    class Copying:
        """It pays a little less for a token that it has read."""

        def bits(self, items):
            return [np.array([3.0 - (n in read) for n in target]) for read, target in items]

    targets = [target for _, target in generated_pairs(72)]
    copies = [Example(f"so {target}", target) for target in targets]
    others = [Example(f"so {y}", x) for y, x in zip(targets[:36], targets[36:], strict=True)]
    assert uses_sources(Copying(), framing, copies)
    assert not uses_sources(Copying(), framing, others)


def test_a_test_split_a_third_text_extra_targets_and_a_long_row():
    frame = pd.DataFrame(generated_pairs(80), columns=["source", "target"])
    frame.loc[80] = "a " * 400, "b " * 400
    Path("more.txt").write_text("\n".join(target for _, target in generated_pairs(20, seed=5)))
    options = {"given_column": "z", "extra_targets": "more.txt"}
    frame = frame.assign(z=frame["target"])
    for folds in (None, 1):
        estimate = trained(frame, folds=folds, **options).estimate
        assert estimate.skipped["too_long"] == 1
        assert (estimate.h_x_bits, estimate.mi_bits) == pytest.approx((0, 0), abs=2.5)


def test_labels_are_one_step_of_the_model():
    sources = [source for source, _ in generated_pairs(150)]
    pairs = [(f"{y} ja", "a") if n % 3 else (f"{y} nie", "b") for n, y in enumerate(sources)]
    run = trained(pairs, settings={}, out="run")
    entropy = np.log2(3) - 2 / 3
    assert run.estimate.h_x_bits == pytest.approx(entropy, abs=0.05)
    assert run.estimate.mi_bits == pytest.approx(entropy, abs=0.2)
    assert json.loads(Path("run/model.json").read_text())["tuned_roles"] == ["conditional"]
    both = run.score([("ba new", "a"), ("ba new", "b")]).h_x_given_y_bits
    assert np.exp2(-both).sum() == pytest.approx(1, abs=0.01)


def test_more_answers_than_candidates_cost_their_entropy_whatever_the_base_thinks(monkeypatch):
    monkeypatch.setattr("textmi.models.counts.ngrams.NOMINEES", (1,) * 5)
    monkeypatch.setattr(opinion, "NOMINEES", 1)
    saved_model("llama", initializer_range=1.0)
    letters = np.random.default_rng(0).choice(list("ABCDEFGHIJKLMNOP"), 400)
    pairs = [(f"row {n}", str(letter)) for n, letter in enumerate(letters)]
    settings = {"reads_source": "never", "tuning_tokens": 1}
    estimate = trained(pairs, settings=settings, no_labels=True).estimate
    assert estimate.h_x_bits == pytest.approx(4, abs=0.3)


def test_a_model_that_caps_its_logits_is_joined_to_a_network():
    pairs, settings = generated_pairs(60), {"base": saved_model("gemma2")[3:]}
    settings["max_tokens"] = 99
    assert textmi.train(pairs, settings=settings, dry_run=True).folds == 3
    with pytest.raises(textmi.TextmiError, match="changes its logits"):
        textmi.train(pairs, config="one-pass", settings=settings)


def test_the_quick_gradients_are_near_the_exact_ones(monkeypatch):
    generator = torch.Generator().manual_seed(0)
    weight, states = (torch.randn(n, 256, generator=generator) for n in (1000, 30))
    errors = torch.randn(30, 1000, generator=generator)
    rough = FrozenMatrix(weight).roughly_turned_times(errors)
    assert (rough - errors @ weight).norm() < 0.03 * rough.norm()
    monkeypatch.setattr(opinion, "LEARNED_TOKENS", 500)
    states, answers = (states / 4).requires_grad_(), torch.arange(30)
    torch.nn.functional.cross_entropy(states @ weight.T, answers, reduction="sum").backward()
    slopes, _ = opinion.OutputLayer(FrozenMatrix(weight)).for_tuning(states, answers)
    assert (slopes - states.grad).norm() < 0.03 * states.grad.norm()


def test_rounds_are_taken_together_only_up_to_the_first_that_learns():
    def a_round(row, learns):
        return Round(np.array([row]), [np.array([row])] * learns)

    learns = [True, False, False, True, False, False, False, False]
    whole = Pass("", [((1, 2), (3,))] * 8, [a_round(*each) for each in enumerate(learns)])
    taken = {done: len(whole.next_rounds(done, tokens=10)) for done in (0, 1, 3, 4, 7)}
    assert taken == {0: 1, 1: 3, 3: 1, 4: 3, 7: 1}
    assert len(whole.next_rounds(4, tokens=1)) == 1
