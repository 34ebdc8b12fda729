import shutil
from pathlib import Path

import pytest
from support import ROOT, generated_pairs, write, write_tsv

from textmi import TextmiError
from textmi.jobs.options import parse_setting
from textmi.models import FAMILIES, find_family
from textmi.runs import recipes
from textmi.runs.recipes import Recipe
from textmi.training.learner import learning_rate

WITHOUT_ONE_NETWORK = {"best", "counts", "default", "one-pass", "pretrained"}


@pytest.mark.parametrize(
    "name",
    sorted({path.stem for path in ROOT.glob("configs/*.toml")} - WITHOUT_ONE_NETWORK),
)
def test_only_the_shared_recipe_shares(name):
    config = Recipe(name).config_for(10**6)
    assert (config.recipe, config.shared) == (name, name == "shared")


def test_default_follows_the_corpus_but_not_against_a_setting():
    small, large = (Recipe("lstm").config_for(60 * pairs) for pairs in (2000, 200_000))
    assert small.epochs > large.epochs
    assert small.width < large.width == Recipe("lstm").config_for(1000, 10**8).width
    assert Recipe("lstm", {"epochs": 3}).config_for(60 * 2000).epochs == 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("dropuot = 0.1", "Did you mean 'dropout'"),
        ("dropout = 1.5", "less than 1"),
        ('width = "wide"', "width = 'wide'"),
        ("learning_rate = nan", "finite"),
        ("[model]\nwidth = 3", "top level"),
        ('family = "lstn"', "The families are joined, lstm"),
        ("width = ", "not valid TOML"),
        ('extends = "mine.toml"', "circle"),
        ('extends = "papr"', "Did you mean 'paper'"),
        ("[[by_size]]\nunder_characters = 5\nwidht = 3", "Did you mean 'width'"),
        ("width = 8".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_bad_recipe_says_what_to_mend(text, cause):
    with pytest.raises(TextmiError, match=cause):
        Recipe(write("mine.toml", text))


def test_a_users_file_extends_default_however_it_was_saved():
    mine = Recipe(
        write("mine.toml", "\ufeffwidth = 77\r\n"), dict(map(parse_setting, ["tokens=words"]))
    )
    found, usual = mine.config_for(0), Recipe("default").config_for(0)
    assert (found.recipe, found.base) == ("mine", usual.base)
    assert found.members == [usual.members[0] | {"width": 77, "tokens": "words"}]
    assert mine.config_for(10**8).members[0]["family"] == "lstm"


def test_a_begun_run_keeps_its_values_when_a_built_in_recipe_improves(cli, signal_at, monkeypatch):
    monkeypatch.setattr(recipes, "BUILT_IN", shutil.copytree(recipes.BUILT_IN, Path("built-in")))
    train = ("train", write_tsv("p.tsv", generated_pairs(200)), "--out=run", "--resume", "--json")
    signal_at(2)
    assert cli(*train, "--config=tiny", "--set=dropout=0.1").status == 130
    tiny = Path("built-in/tiny.toml")
    tiny.write_text(tiny.read_text().replace("width = 32", "width = 16"))
    assert cli(*train, "--config=tiny").refused("dropout was 0.1")
    assert cli(*train, "--config=plain", "--set=dropout=0.1").refused("width was 32")
    assert cli(*train, "--config=tiny", "--set=dropout=0.1").json["resumed_from_step"] == 2


def test_the_papers_rate_is_divided_by_four_after_each_epoch_with_no_new_best():
    config, losses = Recipe("paper").config_for(0), [9.0, 8.0, 8.5, 8.2, 7.0]
    rates = [learning_rate(config, 0, 1, losses[:epochs]) for epochs in range(6)]
    assert rates == [20, 20, 20, 5, 1.25, 1.25]


def test_the_docs_name_every_key():
    page = (ROOT / "docs" / "recipes.md").read_text(encoding="utf-8")
    keys = {key for name in FAMILIES for key in find_family(name).config_type.model_fields}
    assert [key for key in keys if f"`{key}`" not in page] == []
