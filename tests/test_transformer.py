"""The Transformer is a distribution, reads only what it may, and learns."""

import numpy as np
import pytest
import torch
from support import generated_pairs, random_batch, sequence_bits

import textmi
from textmi.models.seq2seq.role import Item, Role
from textmi.models.transformer.layers import TransformerConfig, rotated, turns_for
from textmi.models.transformer.network import Transformer
from textmi.training.learner import Objective
from textmi.training.network import StepInputs, shard_of

SOURCE, TARGET = [8, 2, 10, 9], [3, 5, 1, 3, 6]


def random_transformer(has_given=False):
    torch.manual_seed(0)
    config = TransformerConfig(family="transformer", width=8, heads=2, dropout=0.2)
    network = Transformer(config, 7, 11, True, has_given)
    for weight in network.parameters():
        torch.nn.init.normal_(weight, std=0.4)
    return network


@pytest.mark.parametrize("reads_source", [False, True])
def test_a_step_sums_to_one_whatever_follows_it_or_shares_its_batch(reads_source):
    network = random_transformer()
    targets = [TARGET, *([*TARGET, token, 7 - token] for token in range(1, 7)), [2] * 30]
    bits = sequence_bits(network, [SOURCE] * 7 + [[7] * 25], targets, reads_source)
    assert sum(2 ** -costs[5] for costs in bits[:7]) == pytest.approx(1, abs=1e-5)
    assert sequence_bits(network, [SOURCE], [TARGET], reads_source)[0] == pytest.approx(
        bits[0], abs=1e-4
    )
    (other,) = sequence_bits(network, [SOURCE[::-1]], [TARGET], reads_source)
    assert np.allclose(other, bits[0], atol=1e-4) != reads_source


def test_rotary_positions_turn_each_pair_of_a_heads_channels_at_its_own_rate():
    config, states = random_transformer().config, torch.tensor([1.0, 0.0]).repeat(1, 3, 4)
    angles = np.outer([5, 6, 7], [1, 0.01, 1, 0.01])
    expected = np.stack([np.cos(angles), np.sin(angles)], -1).reshape(1, 3, 8)
    found = rotated(states, turns_for(config, states, first_step=5))
    assert found.numpy() == pytest.approx(expected, abs=1e-6)


@torch.no_grad()
def test_a_step_at_a_time_gives_the_whole_targets_scores():
    network, tokens = random_transformer(), torch.tensor([[0, *TARGET, 0]])
    decoding = Role(network, True).start_decoding([Item([], SOURCE)])
    nats = [-decoding.log_q(tokens[:, :t])[0, tokens[0, t]] for t in range(1, len(TARGET) + 2)]
    (expected,) = sequence_bits(network, [SOURCE], [TARGET], True)
    assert np.array(nats) / np.log(2) == pytest.approx(expected, abs=1e-4)


def test_ranks_shares_sum_to_the_batch_and_the_marginal_reads_only_the_given_text():
    network, batch = random_transformer(has_given=True), random_batch()
    batch = type(batch)(**vars(batch) | {"given_lengths": batch.source_lengths // 2})
    inputs = StepInputs(batch, network.draw_noise(batch, torch.Generator()), batch.scored)
    objective = Objective(network, ("marginal", "conditional"))
    whole = objective(inputs)
    torch.testing.assert_close(sum(objective(shard_of(inputs, n, 2)) for n in (0, 1)), whole)
    batch.source[torch.arange(len(batch.source))[:, None] >= batch.given_lengths] = 3
    assert torch.isclose(objective(inputs), whole).tolist() == [True, False]


def test_it_finds_the_truth_and_translates(true_bits):
    settings = {"width": 32, "encoder_layers": 1, "dropout": 0.0, "copying": False}
    settings |= {"batch_tokens": 300, "learning_rate": 0.01}
    run = textmi.train(generated_pairs(4000), config="transformer", epochs=3, settings=settings)
    assert run.estimate.mi_bits == pytest.approx(true_bits, abs=1.5)
    assert run.translate(generated_pairs(50, seed=3)).bleu > 60
