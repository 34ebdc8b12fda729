"""A pretrained model sees what its own tokeniser and chat template give for the whole text."""

import json
from datetime import date
from pathlib import Path

import numpy as np
import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file
from support import generated_pairs, open_prompted, open_run, read_corpus, write, write_tsv
from tiny_models import CHAT, LONG_ROPE, PAIRS, opened, own_bits, saved_model

import textmi
from textmi.scorer import Example

ROWS = [*PAIRS[2:5], ("(a)  b.", "5 zebras, (two)."), ("x", "y")]
INST = (
    "{% for m in messages %}{% if m.role == 'user' %}<s>[INST] {{ m.content | trim }} [/INST]"
    "{% else %} {{ m.content }} </s>{% endif %}{% endfor %}"
)
PHI = "<s>{% for m in messages %}<|{{ m.role }}|>\n{{ m.content }}<|end|>\n{% endfor %}"
ASKING = CHAT + "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
TALK = [
    ("system", "Be kind."),
    ("user", "Name a fruit."),
    ("assistant", "lookup(fruit)"),
    ("tool", "apple"),
]


def token_bits(name, rows, examples=0, **flags):
    model = open_prompted(name, examples=examples, **flags)
    return model.scorer_for(read_corpus(PAIRS))[0].token_bits([Example(*row) for row in rows])


def chat_ids(tokeniser, turns, **more):
    messages = [{"role": role, "content": text} for role, text in turns]
    return tokeniser.apply_chat_template(messages, return_dict=True, **more)["input_ids"]


def exchanges(pairs, informed):
    return [turn for y, x in pairs for turn in (("user", y * informed), ("assistant", x))]


def conversation(turns, target="An apple.", given=None):
    listed = json.dumps([{"role": role, "content": text} for role, text in turns])
    return "\n".join(text for _, text in turns), target, given, listed


def assert_ends_the_text(found, network, tokeniser, ids, spelling):
    """They are the bits of the text's last tokens, and those tokens spell that."""
    assert tokeniser.decode(ids[-len(found) :]).split() == spelling.split()
    assert found == pytest.approx(own_bits(network, ids)[-len(found) :], abs=1e-3)


def until_last(ids, number):
    return ids[: len(ids) - ids[::-1].index(number)]


def tuned(name, **settings):
    held_out = {"valid": PAIRS[:6], "test": PAIRS[6:], "out": "run"}
    settings = {"epochs": 1} | settings
    return textmi.train(generated_pairs(16, 2), config=name, settings=settings, **held_out)


@pytest.mark.parametrize("shown", [[], PAIRS[:2]], ids=["alone", "after examples"])
@pytest.mark.parametrize(
    ("kind", "pieces"),
    [
        ("gpt2", "bytes"),
        ("llama", "llama"),
        ("llama", "llama 2"),
        ("xglm", "xglm"),
        ("gemma2", "llama"),
        ("mistral3", None),
    ],
)
def test_a_causal_model_reads_its_tokenisers_own_tokens(kind, pieces, shown):
    name = saved_model(kind, tokeniser=pieces)
    network, tokeniser = opened(kind)
    for row, bits in zip(ROWS, token_bits(name, ROWS, shown), strict=True):
        alone = "\n".join(f"Target: {x}\n" for _, x in [*shown, row])
        informed = "\n".join(f"Source: {y}\nTarget: {x}\n" for y, x in [*shown, row])
        for found, text in ((bits.marginal, alone), (bits.conditional, informed)):
            ids = tokeniser(text).input_ids
            if ids[-1] == tokeniser.eos_token_id:  # XGLM's adds one, in some versions
                ids.pop()
            assert_ends_the_text(found, network, tokeniser, ids, row[1])


@pytest.mark.parametrize("shown", [[], PAIRS[:2]], ids=["alone", "after examples"])
@pytest.mark.parametrize(
    ("pieces", "template", "end"),
    [
        ("bytes", CHAT, "</s>"),
        ("llama", CHAT, "</s>"),
        ("llama", INST, " </s>"),
        ("llama 2", INST, " </s>"),
        ("phi-3", PHI, "<|end|>"),
    ],
    ids=["bytes", "llama", "llama inst", "llama 2 inst", "phi-3"],
)
def test_a_chat_model_reads_its_templates_own_tokens(pieces, template, end, shown):
    name = saved_model("llama", template, pieces)
    network, tokeniser = opened("llama")
    last = tokeniser.convert_tokens_to_ids(end.strip())
    for row, bits in zip(ROWS, token_bits(name, ROWS, shown, template="chat"), strict=True):
        for informed, found in enumerate((bits.marginal, bits.conditional)):
            ids = until_last(chat_ids(tokeniser, exchanges([*shown, row], informed)), last)
            assert_ends_the_text(found, network, tokeniser, ids, row[1] + end)


@pytest.mark.parametrize("template", [None, "chat"])
@pytest.mark.parametrize(("kind", "pieces"), [("bart", "wrapped bytes"), ("t5", "t5")])
def test_an_encoder_reads_its_own_tokens(kind, pieces, template):
    name = saved_model(kind, ASKING, pieces)
    network, tokeniser = opened(kind)
    for (y, x), bits in zip(ROWS, token_bits(name, ROWS, template=template), strict=True):
        for text, found in (("", bits.marginal), (y, bits.conditional)):
            asked = chat_ids(tokeniser, [("user", text)], add_generation_prompt=True)
            ids = asked if template else tokeniser(text).input_ids
            expected = own_bits(network, ids, tokeniser(text_target=x).input_ids)
            assert found == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("template", ["{source}\n{target}", "{source}{target}"])
def test_where_the_context_would_recut_the_target_the_marginal_ignores_the_source(template):
    word = PAIRS[0][1].split()[0]
    rows = [(source, word[1:]) for source in (word[0], "?")]
    one, other = token_bits(saved_model("llama", tokeniser="llama"), rows, template=template)
    assert one.marginal.tolist() == other.marginal.tolist()
    assert len(one.marginal) == len(one.conditional) == len(other.conditional)


@pytest.mark.parametrize("template", ["chat", "<s>{source}</s>{target}</s>"])
def test_only_the_templates_special_tokens_are_special(template):
    name = saved_model("llama", CHAT)
    network, tokeniser = opened("llama")
    (bits,) = token_bits(name, [("a <s>b", "c</s> d")], template=template)
    texts = ["a <s>b", "c</s> d"]
    pieces = ["<s>", texts[0], "</s>", texts[1], "</s>"]
    if template == "chat":
        pieces = ["<s>", "system\nBe brief.", "</s>", "\n", "<s>", f"user\n{texts[0]}", "</s>"]
        pieces += ["\n", "<s>", f"assistant\n{texts[1]}", "</s>"]
    ids = [
        number
        for piece in pieces
        for number in tokeniser(piece, split_special_tokens=piece not in ("<s>", "</s>")).input_ids
    ]
    assert_ends_the_text(bits.conditional, network, tokeniser, ids, "c</s> d</s>")


def test_a_unigram_tokeniser_spells_out_a_special_token_too():
    name = saved_model("t5", tokeniser="t5")
    network, tokeniser = opened("t5")
    ids = tokeniser.convert_tokens_to_ids([*"▁</s>", "</s>"])
    (bits,) = token_bits(name, [("</s>", "</s>")])
    assert bits.conditional == pytest.approx(own_bits(network, ids, ids), abs=1e-3)


@pytest.mark.parametrize("pieces", ["bytes", "llama"])
def test_a_conversation_is_shown_with_its_roles_and_the_marginal_sees_none_of_it(pieces):
    name = saved_model("llama", CHAT, pieces)
    network, tokeniser = opened("llama")
    rows = [conversation(TALK), conversation(TALK[:2], given="Z")]
    seen = [(("user", ""),), TALK], [(("user", "Z"),), (TALK[0], ("user", "Name a fruit.\nZ"))]
    for bits, both in zip(token_bits(name, rows, template="chat"), seen, strict=True):
        for found, turns in zip((bits.marginal, bits.conditional), both, strict=True):
            ids = chat_ids(tokeniser, [*turns, ("assistant", "An apple.")])
            ids = until_last(ids, tokeniser.eos_token_id)
            assert_ends_the_text(found, network, tokeniser, ids, "An apple.</s>")
    flat, plain = token_bits(name, [rows[0], rows[0][:2]])
    assert flat.total_bits == plain.total_bits


def test_after_examples_a_system_turn_opens_a_new_conversation():
    name = saved_model("llama", CHAT)
    network, tokeniser = opened("llama")
    (bits,) = token_bits(name, [conversation(TALK)], PAIRS[:2], template="chat")
    ids = chat_ids(tokeniser, exchanges(PAIRS[:2], True))
    ids += chat_ids(tokeniser, [*TALK, ("assistant", "An apple.")])[:-1]
    assert_ends_the_text(bits.conditional, network, tokeniser, ids, "An apple.</s>")


@pytest.mark.parametrize(
    ("for_tools", "cause"),
    [("", "leaves out a turn of the role tool"), ("{{ raise_exception('No tools') }}", "No tools")],
)
def test_a_turn_that_the_template_cannot_show_is_refused(for_tools, cause):
    template = "{% for m in messages %}{% if m.role == 'tool' %}" + for_tools
    name = saved_model("llama", template + "{% else %}{{ m.content }}</s>{% endif %}{% endfor %}")
    with pytest.raises(textmi.TextmiError, match=cause):
        token_bits(name, [conversation(TALK)], template="chat")


@pytest.mark.parametrize(
    ("template", "meant"),
    [
        (
            "{% if strftime_now is defined %}{{ strftime_now('%d %b %Y') }}{% endif %}" + CHAT,
            date(2024, 7, 26).strftime("%d %b %Y") + CHAT,
        ),
        (CHAT.replace("m.content", "m.content[0].text"), CHAT),
        (CHAT.replace("m.content", "m.content[0]['text'] + ''"), CHAT),
    ],
    ids=["a date", "parts, or it prints nothing", "parts, or it fails"],
)
def test_a_template_with_a_date_or_content_parts(template, meant):
    name = saved_model("llama", template)
    network, tokeniser = opened("llama")
    (bits,) = token_bits(name, PAIRS[:1], template="chat")
    ids = chat_ids(tokeniser, exchanges(PAIRS[:1], True), chat_template=meant)[:-1]
    assert_ends_the_text(bits.conditional, network, tokeniser, ids, f"{PAIRS[0][1]}</s>")


@pytest.mark.parametrize(
    ("kind", "pieces", "source", "target"),
    [
        ("m2m_100", "nllb", "deu_Latn", "fra_Latn"),
        ("m2m_100", "m2m100", "de", "fr"),
        ("mbart", "mbart-50", "de_DE", "fr_XX"),
        ("mbart", "mbart", "de_DE", "fr_XX"),
    ],
)
def test_languages_are_required_and_their_code_is_not_scored(cli, kind, pieces, source, target):
    name = saved_model(kind, tokeniser=pieces)
    score = ("score", name, write_tsv("p.tsv", PAIRS))
    assert cli(*score).refused("--source-language", "--target-language", target)
    assert cli(*score, "--source-language", source, "--target-language=a").refused("language 'a'")
    network, tokeniser = opened(kind, src_lang=source, tgt_lang=target)
    scores = textmi.load(name, source_language=source, target_language=target).score(PAIRS)
    assert f"{source}>{target}" in scores.estimate.signature
    count = 0
    for row, (y, x) in enumerate(PAIRS):
        labels = tokeniser(text_target=x).input_ids
        scored = slice(-1) if pieces == "mbart" else slice(1, None)
        count += len(labels) - 1
        for text, found in (("", scores.h_x_bits), (y, scores.h_x_given_y_bits)):
            expected = own_bits(network, tokeniser(text).input_ids, labels)[scored].sum()
            assert found[row] == pytest.approx(expected, abs=0.01)
    assert scores.estimate.tokens == count


def test_languages_in_fine_tuning_and_where_there_are_none(cli):
    name = saved_model("mbart", tokeniser="mbart-50", dropout=0.0)
    with pytest.raises(textmi.TextmiError, match="source_language and target_language"):
        tuned(name)
    languages = {"source_language": "de_DE", "target_language": "fr_XX"}
    run, untuned = tuned(name, learning_rate=1e-12, **languages), textmi.load(name, **languages)
    assert run.estimate.mi_bits == pytest.approx(
        untuned.score(PAIRS[6:]).estimate.mi_bits, abs=1e-3
    )
    trained_on = untuned.score(generated_pairs(16, 2)).estimate
    assert run.history[0]["train_marginal_bits"] == pytest.approx(trained_on.h_x_bits, abs=0.01)
    corpus = write_tsv("p.tsv", PAIRS)
    assert cli("score", "run", corpus, "--source-language=de_DE").refused("is a run")
    assert cli("score", saved_model("t5"), corpus, "--source-language=de").refused("no language")


@pytest.mark.parametrize("file", ["tokenizer.json", "tokenizer_config.json", "chat_template.jinja"])
def test_a_run_refuses_a_base_whose_tokeniser_has_changed(cli, file):
    tuned(saved_model("gpt2", CHAT))
    score = ("score", "run", write_tsv("p.tsv", PAIRS))
    write("gpt2/README.md", "Notes change nothing.")
    assert cli(*score).status == 0
    write(f"gpt2/{file}", Path("gpt2", file).read_text() + " ")
    assert cli(*score).refused("not those that the run was tuned from")


@pytest.mark.parametrize("shown", [[], PAIRS[:1]], ids=["alone", "after examples"])
def test_with_long_rope_a_row_does_not_depend_on_its_batch(shown):
    short = 64
    name = saved_model("phi3", rope_parameters=LONG_ROPE, original_max_position_embeddings=short)
    network, tokeniser = opened("phi3")
    rows = [("z" * count, "fa") for count in range(1, short)]
    lengths = set()
    for row, bits in zip(rows, token_bits(name, rows, shown), strict=True):
        ids = tokeniser(
            "\n".join(f"Source: {y}\nTarget: {x}\n" for y, x in [*shown, row])
        ).input_ids
        assert_ends_the_text(bits.conditional, network, tokeniser, ids, "fa")
        lengths.add(len(ids))
    assert {short, short + 1} <= lengths


@pytest.mark.parametrize("kind", ["mamba", "falcon_h1", "llama4_text", "mistral3"])
def test_lora_on_unusual_layers(kind):
    name = saved_model(kind)
    found = tuned(name, learning_rate=0.002).estimate
    network, tokeniser = opened(kind)
    texts = [tokeniser(f"Target: {x}</s>").input_ids for _, x in PAIRS[6:]]
    unscored = len(tokeniser("Target:").input_ids) - 1
    assert (
        found.h_x_bits < np.mean([own_bits(network, ids)[unscored:].sum() for ids in texts]) - 0.1
    )


def test_a_step_in_which_layer_drop_skips_every_adapter_changes_nothing():
    name = saved_model("bart", decoder_layerdrop=1.0)
    expected = textmi.load(name).score(PAIRS[6:]).estimate.h_x_bits
    assert tuned(name).estimate.h_x_bits == pytest.approx(expected, abs=0.01)


def test_what_is_no_whole_language_model_is_refused_by_its_cause(cli):
    saved_model("llama")
    peft.get_peft_model(opened("llama")[0], peft.LoraConfig()).save_pretrained("adapter")
    transformers.ViTConfig().save_pretrained("vision")
    Path("empty").mkdir()
    corpus = write_tsv("p.tsv", PAIRS)
    assert cli("score", "hf:adapter", corpus).refused("PEFT adapter", "merge_and_unload")
    assert cli("train", corpus, "--config=hf:adapter").refused("PEFT adapter")
    assert cli("score", "hf:vision", corpus).refused("no language model")
    assert cli("score", "hf:empty", corpus).refused("Check its files")


def test_a_base_too_large_for_the_device_gets_a_remedy(cli, monkeypatch):
    def no_room(*_):
        raise torch.OutOfMemoryError

    name = saved_model("gpt2")
    monkeypatch.setattr(transformers.GPT2LMHeadModel, "to", no_room)
    assert cli("score", name, write_tsv("p.tsv", PAIRS)).refused("smaller model", "--device")


def test_bert_is_told_which_text_each_token_is_from():
    name = saved_model("bert", tokeniser="bert")
    rows = [
        {"source": y, "z": x, "target": "ab"[n % 2]} for n, (y, x) in enumerate(generated_pairs(40))
    ]
    splits = {"valid": rows, "test": rows, "given_column": "z", "labels": True, "out": "run"}
    settings = {"tuning": "full", "epochs": 3, "learning_rate": 0.01}
    run = textmi.train(rows, config=name, settings=settings, **splits)
    network = transformers.BertForSequenceClassification.from_pretrained("bert").eval()
    stored = load_file("run/conditional.safetensors")
    network.load_state_dict({key.replace("/", "."): weight for key, weight in stored.items()})
    examples = [Example(row["source"], row["target"], row["z"]) for row in rows[:5]]
    for example, bits in zip(
        examples, open_run(run).trainings[0].models.inner.token_bits(examples), strict=True
    ):
        inputs = opened("bert")[1](example.source, example.given, return_tensors="pt")
        assert inputs["token_type_ids"].any()
        nats = network(**inputs, labels=torch.tensor(["ab".index(example.target)])).loss.item()
        assert bits.conditional[0] == pytest.approx(nats / np.log(2), abs=1e-4)
