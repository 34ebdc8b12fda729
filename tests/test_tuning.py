"""Fine-tuning a pretrained model."""

import shutil
from pathlib import Path

import peft
import pytest
import transformers
from safetensors.torch import load_file
from support import generated_pairs, read_jsonl, write, write_tsv
from tiny_models import PAIRS, direct_bits, saved_model

import textmi

HELD_OUT = {"valid": generated_pairs(10, seed=1), "test": PAIRS}


def tuned(name, pairs=40, out="run", **settings):
    settings = {"epochs": 2, "learning_rate": 0.002} | settings
    return textmi.train(
        generated_pairs(pairs, 2), **HELD_OUT, config=name, settings=settings, out=out
    )


def rebuilt(kind, role, tuning):
    """The role as an ordinary model of the library's."""
    maker = "AutoModelForSeq2SeqLM" if kind in ("bart", "t5") else "AutoModelForCausalLM"
    network = getattr(transformers, maker).from_pretrained(kind)
    weights = {k.replace("/", "."): w for k, w in load_file(f"run/{role}.safetensors").items()}
    if tuning == "lora":
        layers = [key.partition(".lora_")[0] for key in weights]
        settings = peft.LoraConfig(
            r=16, lora_alpha=16, target_modules=layers, fan_in_fan_out=kind == "gpt2"
        )
        peft.inject_adapter_in_model(settings, network)
    assert not network.load_state_dict(weights, strict=False).unexpected_keys
    return network, transformers.AutoTokenizer.from_pretrained(kind)


@pytest.mark.parametrize(
    ("kind", "tuning"), [("gpt2", "lora"), ("llama", "full"), ("t5", "lora"), ("bart", "full")]
)
def test_each_role_learns_and_scores_as_an_ordinary_model(kind, tuning):
    run = tuned(saved_model(kind), tuning=tuning)
    scores, (source, target) = run.score(PAIRS), PAIRS[3]
    prompts, scored = ("Target:", f"Source: {source}\nTarget:"), f" {target}</s>"
    if kind in ("bart", "t5"):
        prompts, scored = ("", source), target
    found = {"marginal": scores.h_x_bits[3], "conditional": scores.h_x_given_y_bits[3]}
    valid = run.score(HELD_OUT["valid"]).estimate
    for (role, bits), prompt in zip(found.items(), prompts, strict=True):
        expected = direct_bits(*rebuilt(kind, role, tuning), prompt, scored)
        assert bits == pytest.approx(expected, abs=0.01)
        first, last = (epoch[f"valid_{role}_bits"] for epoch in run.history)
        assert last < first
    assert valid.h_x_given_y_bits == pytest.approx(last, abs=0.01)


def test_the_training_loss_is_the_cross_entropy():
    pairs, still = generated_pairs(30), {"epochs": 1, "learning_rate": 1e-12}
    run = textmi.train(pairs, valid=pairs, test=pairs, config=saved_model("llama"), settings=still)
    assert run.history[0]["train_marginal_bits"] == pytest.approx(run.estimate.h_x_bits, abs=0.01)
    assert run.history[0]["train_conditional_bits"] == pytest.approx(
        run.estimate.h_x_given_y_bits, abs=0.01
    )


def test_a_run_is_small_and_pins_its_base(cli):
    run = tuned(saved_model("gpt2"), lora_rank=2)
    size = Path("gpt2/model.safetensors").stat().st_size
    assert Path("run/marginal.safetensors").stat().st_size < size / 10
    score, expected = ("score", "run", write_tsv("p.tsv", PAIRS), "--json"), run.estimate
    del run
    shutil.move("gpt2", "moved")
    assert cli(*score).refused("is not there", "config.toml")
    stored = Path("run/config.toml")
    stored.write_text(stored.read_text().replace('gpt2"', 'moved"'))
    assert cli(*score).json["mi_bits"] == pytest.approx(expected.mi_bits)
    write("moved/config.json", Path("moved/config.json").read_text() + " ")
    assert cli(*score).refused("not those that the run was tuned from")


def test_it_is_a_family_like_any_other(cli, signal_at):
    name, corpus = saved_model("gpt2"), write_tsv("p.tsv", generated_pairs(60))
    train = ("train", corpus, "--config", name, "--epochs=2", "--json", "--resume", "--out")
    whole = cli(*train, "whole").json
    signal_at(4)
    assert cli(*train, "broken").status == 130
    resumed = cli(*train, "broken").json
    assert (resumed["resumed_from_step"], resumed["mi_bits"]) == (4, whole["mi_bits"])
    again = cli("train", corpus, "--config=whole/config.toml", "--json").json
    assert again["signature"] == whole["signature"]
    assert cli("sanity", "whole", "--json").json["shuffled"]["pairs"] == whole["pairs"]
    assert cli("report", "whole").status == 0
    assert "fine-tuned by LoRA" in Path("report.html").read_text()
    assert len(textmi.filter_pairs(PAIRS, model="whole", min_bits=0).keep) == len(PAIRS)
    assert cli(*train, "folded", "--folds=2").json["pairs"] == 60
    assert len(read_jsonl("folded/pairs.jsonl")) == 60


def test_both_roles_read_a_third_text():
    rows = [{"source": s, "target": t, "z": s[::-1]} for s, t in generated_pairs(40)]
    run = textmi.train(rows, given_column="z", config=saved_model("llama"), epochs=1)
    probes = [rows[0], rows[0] | {"source": "other"}, rows[0] | {"z": "other"}]
    first, new_source, new_z = run.score(probes, given_column="z").h_x_bits
    assert first == new_source != new_z


def test_refusals(cli):
    train = ("train", write_tsv("p.tsv", generated_pairs(40)), "--config")
    assert cli(*train, saved_model("bert")).refused("--labels")
    assert cli(*train, "pretrained").refused("base")
    assert cli(*train, saved_model("gpt2"), "--set=template=x").refused("{source}")
    assert cli(*train, "hf:gpt2", "--set=max_tokens=3").refused("over the limit")
