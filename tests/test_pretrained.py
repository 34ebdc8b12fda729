"""On small models with random weights, made here, so that no download is needed."""

import math

import pytest
import tokenizers
import torch
import transformers
from safetensors.torch import load_file, save_file
from support import corpus_of, generated_pairs, read_jsonl, write_tsv

import textmi
from textmi.families.pretrained.language_model import LanguageModel
from textmi.families.pretrained.prompts import PromptedScorer
from textmi.seam import Example

PAIRS = generated_pairs(14)
EXAMPLES = [Example(*pair) for pair in PAIRS]
SIZES = {"vocab_size": 320, "hidden_size": 16, "num_hidden_layers": 2, "initializer_range": 0.3}
ATTENTION = {"num_attention_heads": 2, "max_position_embeddings": 600}


def saved_model(kind, **settings):
    pieces = tokenizers.ByteLevelBPETokenizer()
    lines = [f"Source: {source}\nTarget: {target}\n" for source, target in PAIRS]
    pieces.train_from_iterator(lines, 320, special_tokens=["<s>"], show_progress=False)
    pieces.save("pieces.json")
    tokeniser = transformers.PreTrainedTokenizerFast(tokenizer_file="pieces.json", bos_token="<s>")
    tokeniser.save_pretrained(kind)
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES, **settings)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(kind)
    return f"hf:{kind}"


@torch.no_grad()
def direct_bits(model, prompt, continuation):
    before, whole = (
        model.tokeniser(f"<s>{text}").input_ids for text in (prompt, prompt + continuation)
    )
    labels = torch.tensor([[-100] * len(before) + whole[len(before) :]])
    mean_nats = model.network(torch.tensor([whole]), labels=labels).loss
    return float(mean_nats) * (len(whole) - len(before)) / math.log(2)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("gpt2", ATTENTION),
        ("llama", ATTENTION),
        ("mamba", {}),
        ("mpt", {"n_heads": 2, "max_seq_len": 600}),
    ],
)
@pytest.mark.parametrize("examples", [0, 2])
def test_bits_match_a_direct_call(kind, settings, examples):
    saved_model(kind, intermediate_size=32, **settings)
    model, shown = LanguageModel.load(kind, torch.device("cpu")), PAIRS[:examples]
    found = PromptedScorer(model, EXAMPLES[:examples]).token_bits(EXAMPLES[2:6])
    alone = "".join(f"Target: {target}\n\n" for _, target in shown)
    paired = "".join(f"Source: {source}\nTarget: {target}\n\n" for source, target in shown)
    for (source, target), bits in zip(PAIRS[2:6], found, strict=True):
        prompts = f"{alone}Target:", f"{paired}Source: {source}\nTarget:"
        expected = [direct_bits(model, prompt, f" {target}\n") for prompt in prompts]
        assert bits.total_bits == pytest.approx(expected, abs=0.01)
        assert list(bits.ends[-2:]) == [len(target)] * 2


def test_both_roles_are_prompted_with_the_given_text():
    saved_model("gpt2", **ATTENTION)
    model = LanguageModel.load("gpt2", torch.device("cpu"))
    shown, one, other = Example("a", "b", "c"), Example("d", "e", "f"), Example("d", "e", "g h")
    found = PromptedScorer(model, [shown]).token_bits([one, other])
    for (_, _, given), bits in zip((one, other), found, strict=True):
        alone = f"Given: c\nTarget: b\n\nGiven: {given}\nTarget:"
        informed = f"Source: a\nGiven: c\nTarget: b\n\nSource: d\nGiven: {given}\nTarget:"
        expected = [direct_bits(model, prompt, " e\n") for prompt in (alone, informed)]
        assert bits.total_bits == pytest.approx(expected, abs=0.01)


def test_examples_are_fixed_named_and_not_scored(cli):
    name = saved_model("gpt2", **ATTENTION)
    rows = [*PAIRS, ("bo", "fa " * 400)]
    score = ("score", name, write_tsv("p.tsv", rows), "--json", "--examples")
    result = cli(*score, 4, "--pairs", "s.jsonl", "--words").json
    assert result["skipped"] == {"too_long": 1, "example": 4}
    assert "examples:4-" in result["signature"]
    for row in read_jsonl("s.jsonl"):
        assert row["skipped"] or sum(row["word_bits"]) == pytest.approx(row["pmi_bits"], abs=1e-3)
    model = textmi.load(name, examples=4)
    assert model.score(rows[::-1]).estimate.mi_bits == pytest.approx(result["mi_bits"], abs=1e-3)
    assert "few_examples" in cli(*score, 0).codes
    assert cli(*score, 15).refused("--examples")
    assert textmi.sanity(model, PAIRS).shuffled.pairs == 10


def test_the_prefix_is_read_once():
    model = textmi.load(saved_model("gpt2", **ATTENTION), examples=8)
    scorer, _ = model._model.scorer_for(corpus_of(PAIRS))
    widths = []
    embedding = model._model.model.network.get_input_embeddings()
    embedding.register_forward_hook(lambda _, ids, __: widths.append(ids[0].shape[1]))
    scorer.token_bits(EXAMPLES)
    assert 0 < max(widths) < len(scorer._marginal.ids)


def test_a_model_that_sees_ahead_is_refused(cli):
    name = saved_model("bert", **ATTENTION)
    assert cli("score", name, write_tsv("p.tsv", PAIRS)).refused("sees the tokens")


def test_a_model_that_would_have_random_weights_is_refused(cli):
    corpus, name = write_tsv("p.tsv", PAIRS), saved_model("llama", **ATTENTION)
    weights = load_file("llama/model.safetensors")
    del weights["lm_head.weight"]
    save_file(weights, "llama/model.safetensors")
    assert cli("score", name, corpus).refused("lm_head.weight", "random")
    transformers.BartConfig().save_pretrained("bart")
    assert cli("score", "hf:bart", corpus).refused("encoder-decoder")
