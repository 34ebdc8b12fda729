"""A pair's PMI, divided among its words, in scripts with spaces and without."""

import numpy as np
import pytest

from textmi.estimate.words import word_bits
from textmi.scorer import TokenBits


@pytest.mark.parametrize(
    ("tokens", "words", "bits"),
    [
        (["Go", "od", " day", "!"], ["Good", "day!"], [3, 7]),
        (["这些", "症状", "", "持", "？"], ["这些", "症状", "持", "？"], [1, 5, 4, 5]),
        (["CO", "VID", "の", "テスト", " ok"], ["COVID", "の", "テスト", "ok"], [3, 3, 4, 5]),
        # A vowel sign stays with its consonant.
        (["ก", "ิน", "ข้าว"], ["กิน", "ข้าว"], [3, 3]),
    ],
)
def test_units_follow_spaces_or_else_whole_tokens(tokens, words, bits):
    ends = np.cumsum([*map(len, tokens), 0])
    pmi = np.arange(1.0, len(ends) + 1)
    found = word_bits(
        "".join(tokens), TokenBits(marginal=pmi + 2, conditional=pmi * 0 + 2, ends=ends)
    )
    assert [word[:2] for word in found] == list(zip([*words, ""], [*bits, len(ends)], strict=True))


@pytest.mark.parametrize("target", ["这些症状已持续多长时间？", "これはテストです", "ฉันกินข้าวแล้ว"])
def test_a_sentence_without_spaces_has_several_units_that_sum_to_its_pmi(trained, target):
    scores = trained.score([("bo", target), ("bo", "fa")], words=True)
    assert len(scores.words[0]) > 4
    assert "".join(scores.words[0]) == target
    assert sum(scores.word_bits[0]) == pytest.approx(scores.pmi_bits[0], abs=1e-3)
