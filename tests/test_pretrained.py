"""Prompted models."""

from itertools import accumulate

import pandas
import pytest
import torch
from safetensors.torch import load_file, save_file
from support import codes, generated_pairs, open_prompted, read_corpus, read_jsonl, write_tsv
from tiny_models import CHAT, PAIRS, direct_bits, saved_model

import textmi
from textmi.models.pretrained.prompted import PromptedScorer, shared_base
from textmi.scorer import Example

EXAMPLES = [Example(*pair) for pair in PAIRS]


def base_of(kind, **more):
    saved_model(kind, **more)
    return shared_base(kind, torch.device("cpu"), ("", ""))


def expected(base, prompts, continuation):
    costs = [direct_bits(base.network, base.tokeniser, p, continuation) for p in prompts]
    return pytest.approx(costs, abs=0.01)


def prompts_after(shown, source):
    alone = "".join(f"Target: {example[1]}\n\n" for example in shown)
    paired = "".join(f"Source: {example[0]}\nTarget: {example[1]}\n\n" for example in shown)
    return f"{alone}Target:", f"{paired}Source: {source}\nTarget:"


@pytest.mark.parametrize("kind", ["gpt2", "llama", "mamba", "mpt"])
@pytest.mark.parametrize("examples", [0, 2])
def test_bits_match_a_direct_call(kind, examples):
    base, shown = base_of(kind), PAIRS[:examples]
    found = PromptedScorer(base, EXAMPLES[:examples]).token_bits(EXAMPLES[2:6])
    for (source, target), bits in zip(PAIRS[2:6], found, strict=True):
        prompts = prompts_after(shown, source)
        assert bits.total_bits == expected(base, prompts, f" {target}\n")
        assert list(bits.ends[-2:]) == [len(target)] * 2


@pytest.mark.parametrize("kind", ["bart", "marian", "t5"])
def test_an_encoder_decoder_model_matches_a_direct_call(kind):
    base = base_of(kind)
    scores = textmi.load(f"hf:{kind}").score(PAIRS)
    assert "weak_marginal" in codes(scores)
    for row, (source, target) in enumerate(PAIRS):
        found = [scores.h_x_bits[row], scores.h_x_given_y_bits[row]]
        assert found == expected(base, ["", source], target)
    (bits,) = PromptedScorer(base, [Example("a", "b")]).token_bits([Example("c", "d")])
    prompts = "Target: b\n\nTarget:", "Source: a\nTarget: b\n\nSource: c\nTarget:"
    assert bits.total_bits == expected(base, prompts, "d")


def test_both_roles_are_prompted_with_the_given_text():
    base = base_of("gpt2")
    shown, one, other = Example("a", "b", "c"), Example("d", "e", "f"), Example("d", "e", "g h")
    found = PromptedScorer(base, [shown]).token_bits([one, other])
    for (_, _, given, _), bits in zip((one, other), found, strict=True):
        alone = f"Given: c\nTarget: b\n\nGiven: {given}\nTarget:"
        informed = f"Source: a\nGiven: c\nTarget: b\n\nSource: d\nGiven: {given}\nTarget:"
        assert bits.total_bits == expected(base, (alone, informed), " e\n")
    with pytest.raises(textmi.TextmiError, match="given"):
        PromptedScorer(base, [shown], "{source}\n{target}")


@pytest.mark.parametrize(
    ("template", "alone", "informed", "scored"),
    [
        ("Q: {source}\nA: {target}\n", "A:", "Q: x¶{target}\nA:", " y¶z\n"),
        ("{source} = {target}", " =", "x\n{target} =", " y\nz</s>"),
        ("<s>{source}</s>{target}<pad>", "<s></s>", "<s>x\n{target}</s>", "y\nz<pad>"),
    ],
)
def test_a_users_template(template, alone, informed, scored):
    base = base_of("llama")
    (bits,) = PromptedScorer(base, [], template).token_bits([Example("x\n{target}", "y\nz")])
    assert bits.total_bits == expected(base, (alone, informed), scored)


def test_the_chat_template_is_the_models_own():
    base = base_of("llama", chat_template=CHAT)
    (bits,) = PromptedScorer(base, EXAMPLES[:2], "chat").token_bits(EXAMPLES[2:3])
    prompts = []
    for informed in (False, True):
        turns = [
            {"role": role, "content": text}
            for source, target in PAIRS[:3]
            for role, text in (("user", source * informed), ("assistant", target))
        ]
        whole = base.tokeniser.apply_chat_template(turns, tokenize=False)
        prompts.append(whole.removesuffix(f"{PAIRS[2][1]}</s>\n"))
    assert bits.total_bits == expected(base, prompts, f"{PAIRS[2][1]}</s>")
    # Outside a chat, the token that opens a turn does not open the text.
    (bits,) = PromptedScorer(base, []).token_bits([Example("a", "b")])
    assert bits.total_bits == expected(base, ("Target:", "Source: a\nTarget:"), " b\n")
    (spelled,) = PromptedScorer(base, [], "chat").token_bits([Example("a", "</s>")])
    assert len(spelled.ends) > 2


def test_templates_on_the_command_line(cli):
    score = ("score", saved_model("gpt2"), write_tsv("p.tsv", PAIRS), "--json", "--template")
    own = textmi.load("hf:gpt2", template="Q: {source}\nA: {target}\n").score(PAIRS).estimate
    assert cli(*score, r"Q: {source}\nA: {target}\n").json["signature"] == own.signature
    assert own.signature != textmi.load("hf:gpt2").score(PAIRS).estimate.signature
    assert cli(*score, "{target} {source}").refused("--template")
    assert cli(*score, "chat").refused("no chat template")


def test_with_the_users_examples_every_row_is_scored_whatever_the_others(cli):
    name, shown = saved_model("gpt2"), generated_pairs(4, seed=5)
    model = textmi.load(name, examples=shown)
    whole, part = model.score(PAIRS), model.score(PAIRS[5:])
    assert whole.estimate.pairs == len(PAIRS)
    assert part.pmi_bits == pytest.approx(whole.pmi_bits[5:], abs=1e-3)
    files = write_tsv("p.tsv", PAIRS), "--examples", write_tsv("e.tsv", shown)
    assert cli("score", name, *files, "--json").json["mi_bits"] == whole.estimate.mi_bits
    assert cli("score", name, *files, "--pairs", "e.tsv").refused("input")
    frames = [pandas.DataFrame(pairs, columns=["y", "x"])[["x", "y"]] for pairs in (shown, PAIRS)]
    found = textmi.load(name, examples=frames[0]).score(frames[1], source_column="y")
    assert found.estimate.signature == whole.estimate.signature
    assert model.score([*PAIRS, shown[0]]).estimate.skipped == {"example": 1}
    checked = textmi.sanity(model, PAIRS)
    assert checked.shuffled.signature.split("|")[2] != checked.real.signature.split("|")[2]


def test_both_sides_of_a_comparison_get_the_same_examples():
    name = saved_model("gpt2")
    others = [(source.upper(), target) for source, target in PAIRS]
    found = textmi.compare(name, PAIRS, other_corpus=others, examples=4)
    assert found.first.signature.split("|")[2] == found.second.signature.split("|")[2]
    assert found.first.pairs == found.second.pairs < len(PAIRS)
    assert found.first.h_x_bits == pytest.approx(found.second.h_x_bits)
    unlike = textmi.compare(name, PAIRS, other_model=textmi.load(name, examples=PAIRS[:4]))
    assert any("different examples" in warning.message for warning in unlike.warnings)


def test_examples_are_fixed_and_named(cli):
    name = saved_model("gpt2")
    rows = [*PAIRS, ("bo", "fa " * 400)]
    score = ("score", name, write_tsv("p.tsv", rows), "--json", "--examples")
    result = cli(*score, 4, "--pairs", "s.jsonl", "--words").json
    assert result["skipped"] == {"too_long": 1}
    assert "examples:4-" in result["signature"]
    for row in read_jsonl("s.jsonl"):
        assert row["skipped"] or sum(row["word_bits"]) == pytest.approx(row["pmi_bits"], abs=1e-3)
    model = textmi.load(name, examples=4)
    assert model.score(rows[::-1]).estimate.mi_bits == pytest.approx(result["mi_bits"], abs=1e-3)
    assert textmi.sanity(model, PAIRS).shuffled.pairs == len(PAIRS)


@pytest.mark.parametrize("count", [1, 3, 7])
def test_every_row_is_scored_and_none_after_itself(count):
    base, rows = base_of("llama"), PAIRS[:count]
    model = open_prompted("hf:llama", examples=4).for_every_row(by_word=False)
    drawn = [example[:2] for example in model.prompt_for(read_corpus(rows)).examples]
    assert len(drawn) == min(4, count)
    scores = textmi.load("hf:llama", examples=4).score(rows)
    for row, (source, target) in enumerate(rows):
        prompts = prompts_after([pair for pair in drawn if pair != (source, target)], source)
        found = [scores.h_x_bits[row], scores.h_x_given_y_bits[row]]
        assert found == expected(base, prompts, f" {target}\n")
    assert ("weak_marginal" in codes(scores)) == (count == 1)
    assert count > 1 or scores.estimate.unrelated_share_is_ceiling


def test_a_mismatched_target_is_hidden_from_its_prompt_but_a_label_is_not():
    base, rows = base_of("llama"), [("a", "yes"), ("b", "yes"), ("c", "rare")]
    model = open_prompted("hf:llama").for_every_row(by_word=False)
    drawn = model.prompt_for(read_corpus(rows)).examples
    scorer, _ = model.scorer_for(read_corpus(rows))
    label, rare = scorer.token_bits([Example("d", "yes"), Example("d", "rare")])
    assert label.total_bits == expected(base, prompts_after(drawn, "d"), " yes\n")
    others = [example for example in drawn if example.target != "rare"]
    assert rare.total_bits == expected(base, prompts_after(others, "d"), " rare\n")


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
@pytest.mark.parametrize("examples", [0, 2])
def test_a_word_pays_for_its_own_end(kind, examples):
    """By Oh and Schuler's definition, one word and one call of the library at a time."""
    base, shown, (source, target) = base_of(kind), PAIRS[:examples], PAIRS[5]
    pieces = base.tokeniser.convert_ids_to_tokens(list(range(len(base.tokeniser))))
    spaces = (*"▁ĠĊĉċČčĜĝĞğ \n", *(f"<0x{code:02X}>" for code in range(33) if chr(code).isspace()))
    breaks = [n for n, piece in enumerate(pieces) if piece.startswith(spaces)]
    breaks = sorted({*breaks, *base.tokeniser.all_special_ids})

    def bits_up_to_a_break(prompt, words):
        text = "".join(f" {word}" for word in words)
        ids = base.tokeniser(prompt + text, return_tensors="pt").input_ids
        with torch.no_grad():
            chance = base.network(ids).logits[0, -1].softmax(0)[breaks].sum()
        return direct_bits(base.network, base.tokeniser, prompt, text) - float(chance.log2())

    scores = textmi.load(f"hf:{kind}", examples=shown).score([(source, target)], words=True)
    words = target.split()
    roles = scores.word_h_x_bits[0], scores.word_h_x_given_y_bits[0]
    for prompt, found in zip(prompts_after(shown, source), roles, strict=True):
        totals = [bits_up_to_a_break(prompt, words[: n + 1]) for n in range(len(words))]
        totals.append(direct_bits(base.network, base.tokeniser, prompt, f" {target}\n"))
        assert list(accumulate(found)) == pytest.approx(totals, abs=0.01)


def test_the_prefix_is_read_once():
    model = open_prompted(saved_model("gpt2"), examples=8)
    scorer, _ = model.scorer_for(read_corpus(PAIRS))
    scorer.token_bits(EXAMPLES[:7])
    widths = []
    embedding = model.base.network.get_input_embeddings()
    embedding.register_forward_hook(lambda _, ids, __: widths.append(ids[0].shape[1]))
    scorer.token_bits(EXAMPLES)
    assert 0 < max(widths) < sum(len(target.split()) for _, target in PAIRS[:8])


def test_a_model_that_sees_ahead_is_refused(cli):
    name = saved_model("bert")
    assert cli("score", name, write_tsv("p.tsv", PAIRS)).refused("sees the tokens")


def test_a_model_that_would_have_random_weights_is_refused(cli):
    corpus, name = write_tsv("p.tsv", PAIRS), saved_model("llama")
    weights = load_file("llama/model.safetensors")
    del weights["lm_head.weight"]
    save_file(weights, "llama/model.safetensors")
    assert cli("score", name, corpus).refused("lm_head.weight", "random")
