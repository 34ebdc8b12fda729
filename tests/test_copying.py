"""Copying keeps each step a distribution over the vocabulary, and finds what no network can."""

import numpy as np
import pytest
import torch
from support import random_network, sequence_bits, unrelated_pairs

import textmi
from textmi.models.seq2seq import copy_head, role
from textmi.models.seq2seq.copy_evidence import DEPTHS, Texts
from textmi.models.seq2seq.copy_head import CopyHead
from textmi.synthetic.planted import SharedName

SOURCE, TARGET = [3, 4, 5, 3, 4, 1, 3], [3, 4, 5, 2, 3, 4, 5, 3, 4, 1, 3, 4]
BOTH_ROLES = pytest.mark.parametrize("reads_source", [False, True])


def random_role(reads_source):
    network, head = random_network(dtype=torch.float32), CopyHead(reads_source, 7)
    for weight in head.parameters():
        torch.nn.init.normal_(weight, std=0.4)
    return network, head


@BOTH_ROLES
@pytest.mark.parametrize("step", [0, 1, 6, 11])
def test_a_step_sums_to_one_and_owes_nothing_to_later_tokens(reads_source, step):
    network, head = random_role(reads_source)
    targets = [TARGET[:step], *([*TARGET[:step], token, 7 - token] for token in range(1, 7))]
    bits = sequence_bits(network, [SOURCE] * 7, targets, reads_source, head)
    assert sum(2 ** -costs[step] for costs in bits) == pytest.approx(1, abs=1e-5)
    for costs in bits:
        assert costs[:step] == pytest.approx(bits[0][:step], abs=1e-5)
    plain = sequence_bits(network, [SOURCE], [TARGET], reads_source)[0]
    assert not np.allclose(plain, sequence_bits(network, [SOURCE], [TARGET], reads_source, head)[0])


@BOTH_ROLES
def test_batching_and_chunking_change_no_score(reads_source, monkeypatch):
    network, head = random_role(reads_source)
    (alone,) = sequence_bits(network, [SOURCE], [TARGET], reads_source, head)
    monkeypatch.setattr(copy_head, "EVIDENCE_CELLS", 500)
    together = sequence_bits(network, [SOURCE, [6] * 30], [TARGET, [6, 2] * 20], reads_source, head)
    assert together[0] == pytest.approx(alone, abs=1e-4)


@torch.no_grad()
def test_generating_uses_the_chances_that_scoring_does():
    network, head = random_role(True)
    decoding = role.Role(network, True, head).start_decoding([role.Item([], SOURCE, SOURCE)])
    tokens = torch.tensor([[0, *TARGET, 0]])
    nats = [-decoding.log_q(tokens[:, :t])[0, tokens[0, t]] for t in range(1, len(TARGET) + 2)]
    (expected,) = sequence_bits(network, [SOURCE], [TARGET], True, head)
    assert np.array(nats) / np.log(2) == pytest.approx(expected, abs=1e-4)


def test_the_counts_are_those_of_a_plain_search():
    texts = Texts.of([SOURCE], [TARGET], torch.device("cpu"))
    found = texts.evidence(slice(None)).by_candidate[0].expm1().round()

    def count(text, places, step, token, depth):
        def before(tokens, place):
            return ([0] * 8 + tokens)[8 + place - depth : 8 + place]

        return sum(
            [*text, 0][j] == token and before(text, j) == before(TARGET, step) for j in places
        )

    for step in range(len(TARGET) + 1):
        for slot, token in enumerate(texts.candidates[0].tolist()):
            own = [count(TARGET, range(step), step, token, d) for d in (0, *DEPTHS)]
            other = [count(SOURCE, range(len(SOURCE) + 1), step, token, d) for d in (0, *DEPTHS)]
            assert found[step, slot, :5].tolist() == own
            assert found[step, slot, 6:11].tolist() == other


def test_a_name_that_no_training_pair_holds_is_found():
    names = SharedName(*zip(*unrelated_pairs(1200), strict=True), letters=4)
    pairs = names.sample(1200, np.random.default_rng(0))
    splits = {"valid": pairs[600:1000], "test": pairs[1000:]}
    found = {
        copying: textmi.train(pairs[:600], config="tiny", settings={"copying": copying}, **splits)
        for copying in (False, True)
    }
    assert found[False].estimate.mi_bits < 0.2 * names.mi_bits
    assert found[True].estimate.mi_bits > 0.8 * names.mi_bits
    assert found[True].estimate.h_x_bits < found[False].estimate.h_x_bits + 0.1
