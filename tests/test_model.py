"""The plain model is the paper's, and is a probability distribution."""

import math
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from support import random_batch, random_network, sequence_bits

from textmi.models.lstm.reference import Dropout, Network
from textmi.models.seq2seq.scorer import beam_search
from textmi.runs.recipes import Recipe
from textmi.training.batch import Batch

BOTH_ROLES = pytest.mark.parametrize("conditional", [False, True])


def sequences(tokens, length):
    return [list(ids) for ids in product(tokens, repeat=length)]


@BOTH_ROLES
@pytest.mark.parametrize("recipe", ["lstm", "paper"])
def test_short_sequences_and_the_remainder_sum_to_one(recipe, conditional):
    settings = Recipe(recipe, {"width": 6}).config_for(0).model_dump()
    network = random_network(target_size=3, **settings)
    short = [ids for length in range(4) for ids in sequences([1, 2], length)]
    beginnings = sequences([1, 2], 4)
    targets = short + beginnings
    bits = sequence_bits(network, [[4, 9]] * len(targets), targets, conditional)
    whole = sum(2 ** -costs.sum() for costs in bits[: len(short)])
    remainder = sum(2 ** -costs[:-1].sum() for costs in bits[len(short) :])
    assert 0.01 < whole < 0.999
    assert whole + remainder == pytest.approx(1, abs=1e-9)


def test_only_the_conditional_sees_the_source():
    network, batch = random_network(), random_batch()
    other = replace(batch, source=(batch.source + 1) % 11)
    assert torch.equal(network(batch, False), network(other, False))
    assert not torch.allclose(network(batch, True), network(other, True))


@BOTH_ROLES
def test_no_model_sees_the_token_that_it_predicts(conditional):
    """A model that saw it could give each of the choices more than its share."""
    targets = [[3, 4, choice, 6 - choice] for choice in range(7)]
    bits = np.array(sequence_bits(random_network(), [[8]] * 7, targets, conditional))
    assert np.ptp(bits[:, :2], axis=0) == pytest.approx(0, abs=1e-12)
    assert (2 ** -bits[:, 2]).sum() == pytest.approx(1)


def test_one_embedding_serves_both_inputs_and_the_softmax():
    network = random_network()
    assert [p.shape for p in network.parameters() if {7, 11} & {*p.shape}] == [(7,), (11, 6)]
    network(Batch.of([[9]], [[3]]), True).sum().backward()
    reached = network.embedding.grad.abs().sum(1) > 0
    assert reached.tolist() == [row < 7 or row == 9 for row in range(11)]


@pytest.mark.parametrize(
    ("recipe", "sizes"), [("paper", (24726, 35445, 175)), ("paper-articles", (100_000, 87941, 400))]
)
def test_the_paper_recipes_have_the_papers_sizes(recipe, sizes):
    config = Recipe(recipe).config_for(10**7)
    assert (config.target_vocabulary, config.source_vocabulary, config.max_tokens) == sizes
    assert (config.optimiser, config.batch_pairs, config.epochs) == ("sgd", 10, 40)
    assert config.dropout == 0.65
    with torch.device("meta"):
        network = Network(config, 10, 20)
    inputs = torch.cat([network.decoder.lower.input_weight, network.attention.feed_weight], 1)
    assert inputs.shape == (4 * 900, 1800)
    assert network.encoder.upper.hidden_weight.shape == (4 * 900, 900)


def torch_lstm(stack, feed_weight=None):
    layers = [stack.lower, stack.upper]
    lstm = torch.nn.LSTM(6 if feed_weight is None else 12, 6, 2).double()
    for number, layer in enumerate(layers):
        inputs = [layer.input_weight, *([] if number or feed_weight is None else [feed_weight])]
        getattr(lstm, f"weight_ih_l{number}").data = torch.cat(inputs, 1)
        getattr(lstm, f"weight_hh_l{number}").data = layer.hidden_weight
        getattr(lstm, f"bias_ih_l{number}").data = layer.bias
        getattr(lstm, f"bias_hh_l{number}").data.zero_()
    return lstm


@torch.no_grad()
def test_it_is_luongs_model_built_from_torchs_lstm():
    network, source, target = random_network(), [8, 2, 10, 0], [3, 5, 1, 0]
    attention, table = network.attention, network.embedding
    memory, state = torch_lstm(network.encoder)(table[source])
    decoder = torch_lstm(network.decoder, attention.feed_weight)
    combine = torch.cat([attention.context_weight, network.output_weight], 1)
    output, expected = torch.zeros(6).double(), []
    for previous, token in zip([0, *target], target, strict=False):
        (hidden,), state = decoder(torch.cat([table[previous], output])[None], state)
        context = (hidden @ attention.score_weight @ memory.T).softmax(0) @ memory
        output = torch.tanh(combine @ torch.cat([context, hidden]))
        expected.append(-(table[:7] @ output + network.output_bias).log_softmax(0)[token])
    found = network(Batch.of([source[:-1]], [target[:-1]]), True)[:, 0]
    torch.testing.assert_close(found, torch.stack(expected))


@BOTH_ROLES
@pytest.mark.parametrize("length", [1, 3])
def test_uniform_logits_charge_each_token_and_the_end(conditional, length):
    network = random_network()
    network.embedding.data.zero_()
    network.output_bias.data.zero_()
    (bits,) = sequence_bits(network, [[2]], [[3] * length], conditional)
    assert bits.sum() == pytest.approx((length + 1) * math.log2(7))


def test_dropout_is_drawn_afresh_at_each_step_and_keeps_the_mean():
    generator = torch.Generator().manual_seed(0)
    masks = Dropout.draw(random_batch(50), 100, 0.65, generator).target
    for mask in vars(masks).values():
        assert not torch.equal(mask[0], mask[1])
        assert (mask == 0).float().mean() == pytest.approx(0.65, abs=0.01)
        assert mask.mean() == pytest.approx(1, abs=0.03)


def test_a_wide_beam_finds_what_trying_every_sequence_finds():
    network = random_network(target_size=4, dtype=torch.float32)
    network.output_bias.data[0] -= 1
    sources = [[5, 6, 7], [9], [10, 4]]
    candidates = [ids for length in range(4) for ids in sequences([1, 2, 3], length)]
    decoding = network.start_decoding(Batch.of(sources, [[]] * 3))
    best = beam_search(decoding, 64, [3] * 3, torch.device("cpu"))
    for source, found in zip(sources, best, strict=True):
        bits = sequence_bits(network, [source] * len(candidates), candidates, True)
        assert found == candidates[np.argmin([costs.mean() for costs in bits])]
