"""The quicker path for Llama's layers, against the library's own."""

import pytest
import torch
from tiny_models import saved_model

from textmi.models.pretrained.adapters import TuningConfig, first_weights, shared_base
from textmi.models.pretrained.reading import TargetCosts

# Texts of unlike lengths, and targets that share what they follow.
ITEMS = [((5, 6), (7,)), ((5, 6), (8, 9, 1)), ((9, 8, 7, 6, 5), (4, 1)), ((5, 6), (3,) * 70)]


@pytest.mark.parametrize(("bf16", "tolerance"), [(False, 1e-4), (True, 0.15)])
def test_costs_and_gradients_are_the_librarys(bf16, tolerance):
    config = TuningConfig(family="pretrained", base=saved_model("llama")[3:], lora_rank=3)
    base = shared_base(config, torch.device("cpu"))
    first = first_weights(base, config)
    torch.manual_seed(0)
    weights = {name: (torch.randn_like(w) / 10).requires_grad_() for name, w in first.items()}

    def measured():
        nats = TargetCosts(base, weights).nats(ITEMS, bf16)
        slopes = torch.autograd.grad(nats @ torch.linspace(1, 2, len(nats)), [*weights.values()])
        return nats.detach(), torch.cat([slope.flatten() for slope in slopes])

    assert base.llama
    quick = measured()
    vars(base)["llama"] = None
    for found, expected in zip(quick, measured(), strict=True):
        assert (found - expected).norm() < tolerance * expected.norm()


def test_batches_that_are_read_side_by_side_keep_their_order():
    config = TuningConfig(family="pretrained", base=saved_model("llama")[3:])
    reader = TargetCosts(shared_base(config, torch.device("cpu")))
    items = [((5, 3 + n % 7, *[6] * (n % 11)), (3 + n % 5,) * (1 + n % 30)) for n in range(150)]
    assert reader.llama and len(reader.batches(items)) > 2
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        found = reader.bits(items)
    finally:
        torch.set_num_threads(threads)
    for bits, item in zip(found, items, strict=True):
        assert bits == pytest.approx(reader.bits([item])[0], abs=1e-3)
