"""Several models in one run."""

from pathlib import Path

import numpy as np
import pytest
from support import generated_pairs, open_run, write, write_tsv

import textmi
from textmi.models.mixture import best_shares
from textmi.runs.recipes import Recipe
from textmi.scorer import Example

SMALL = {
    "width": 16,
    "epochs": 3,
    "batch_tokens": 200,
    "target_vocabulary": 320,
    "source_vocabulary": 320,
}
SMALL |= {"dropout": 0.0, "second_try": "false"}
TWO = 'family = "mixture"\n[[members]]\nextends = "plain"\n[[members]]\nextends = "transformer"\n'


def test_the_shares_are_those_that_made_the_data():
    rng = np.random.default_rng(0)
    members = rng.dirichlet(np.full(20, 0.3), 3)
    tokens = rng.choice(20, 50_000, p=np.array([0.7, 0.3, 0]) @ members)
    assert best_shares(-np.log2(members[:, tokens])) == pytest.approx([0.7, 0.3, 0], abs=0.02)


def test_a_mixture_is_the_weighted_sum_of_its_members_and_a_run_like_any(cli, signal_at):
    valid = write_tsv("v.tsv", generated_pairs(40, 1))
    train = ["train", write_tsv("p.tsv", generated_pairs(600)), "--valid", valid, "--test", valid]
    train += ["--config", write("two.toml", TWO), *(f"--set={k}={v}" for k, v in SMALL.items())]
    train += ["--out=run", "--resume", "--json"]
    signal_at(3)
    assert cli(*train).status == 130
    assert cli(*train, "--set=width=8").refused("member 1's width")
    result = cli(*train, "--set=batch_parts=2").json
    assert result["resumed_from_step"] == 3
    assert [member["recipe"] for member in result["members"]] == ["plain", "transformer"]
    for key in ("h_x_bits", "h_x_given_y_bits"):
        assert result[key] < min(member[key] for member in result["members"]) + 0.1
    assert not [*Path("run").rglob("checkpoint*")]

    run, example = textmi.load("run"), Example(*generated_pairs(1, 5)[0])
    mixed = open_run(run).trainings[0].models
    chances = sum(
        member["conditional_share"] * 2 ** -scorer.token_bits([example])[0].conditional
        for member, scorer in zip(result["members"], mixed.members, strict=True)
    )
    assert run.score([example[:2]]).h_x_given_y_bits[0] == pytest.approx(-np.log2(chances).sum())
    assert len(run.translate([example.source]).translations) == 1
    control = textmi.sanity(run).shuffled
    assert control.mi_bits < 0.3 and result["mi_bits"] > 1
    assert Recipe("run/config.toml").config_for(10**8) == open_run(run).config


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TWO + "target_vocabulary = 999", "agree on target_vocabulary"),
        (TWO + "widht = 9", "Did you mean 'width'"),
        (TWO.replace("plain", "best"), "itself a mixture"),
        ('extends = "best"\nmembers = 3', "members"),
    ],
)
def test_bad_members(text, cause):
    with pytest.raises(textmi.TextmiError, match=cause):
        Recipe(write("mine.toml", text))


def test_a_file_that_extends_best_keeps_its_own_members():
    mine = write("two.toml", TWO.replace('family = "mixture"', 'extends = "best"'))
    for recipe, names in (("best", ["lstm", "transformer"]), (mine, ["plain", "transformer"])):
        assert [member["recipe"] for member in Recipe(recipe).config_for(10**5).members] == names
