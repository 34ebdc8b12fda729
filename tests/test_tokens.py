import pytest
from support import generated_pairs

import textmi
from textmi.data.vocabularies import Subwords, Words

QUICK = {"config": "tiny", "epochs": 1}


@pytest.mark.parametrize("texts", [("x²", "x2"), ("a  b", "a b"), ("a\u2581b", "a b")])
def test_similar_texts_stay_apart(texts):
    subwords = Subwords.learn([*texts, "a b x2"], 300)
    one, other = subwords.encode(texts)
    assert one != other
    assert (subwords.decode(one), subwords.decode(other)) == texts


@pytest.mark.parametrize("kind", [Subwords, Words])
def test_text_that_spells_a_special_token_is_text(kind):
    text = "</s> <unk> <s> <0x41> end unknown"
    vocabulary = kind.learn([text] * 20, 400)
    (ids,) = vocabulary.encode([text])
    assert min(ids) > 1
    assert vocabulary.decode(ids) == text


def test_each_unseen_character_costs_bits(trained):
    scores = trained.score([("bo", "☃"), ("bo", "☃" * 20)])
    for one, twenty in (scores.h_x_bits, scores.h_x_given_y_bits):
        assert twenty > 8 * one > 8 * 8
    assert scores.estimate.unknown_token_rate == 0


def test_a_one_token_target_is_charged_for_its_end(trained):
    word = generated_pairs(1)[0][1].split()[0]
    assert trained.score([("bo", word)]).estimate.tokens == 2


def test_fifty_pairs_train_with_the_default_vocabulary():
    estimate = textmi.train(generated_pairs(50), config="lstm").estimate
    assert estimate.pairs == 5
    assert any(w.code == "small_sample" and "training" in w.message for w in estimate.warnings)


def test_lines_past_sentencepieces_own_limit_train():
    pairs = [(source, " ".join([target] * 150)) for source, target in generated_pairs(6)]
    assert min(len(target) for _, target in pairs) > 4192
    settings = {"max_tokens": 2000, "width": 8}
    estimate = textmi.train(pairs, valid=pairs, test=pairs, settings=settings, **QUICK).estimate
    assert estimate.skipped == {}
    assert estimate.tokens / estimate.pairs < 1300  # a token a word, so the words were learned


def test_tokens_come_from_the_training_split_alone():
    heldout = [(f"bo {n}", "zzzz") for n in range(200)]
    run = textmi.train(generated_pairs(100), valid=heldout, test=heldout, **QUICK)
    assert run.estimate.tokens == 200 * len(" zzzz$")


def test_words_report_their_unknown_rate():
    train = [(str(n), "a a b") for n in range(30)] + [("x", "c")]
    settings = {"tokens": "words", "target_vocabulary": 2}
    estimate = textmi.train(
        train, valid=train, test=[("1", "a b c"), ("2", "a d e")], settings=settings, **QUICK
    ).estimate
    assert (estimate.tokens, estimate.unknown_token_rate) == (8, 3 / 8)
    assert "many_unknown" in {warning.code for warning in estimate.warnings}
