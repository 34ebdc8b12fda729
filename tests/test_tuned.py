"""Every faster path gives the reference's loss and gradients."""

from dataclasses import replace

import pytest
import torch
from support import random_batch, random_network
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from textmi.models.lstm.reference import Dropout
from textmi.models.lstm.tuned import TunedPath
from textmi.runs.recipes import Recipe
from textmi.scorer import CONDITIONAL, MARGINAL, ROLES
from textmi.training import products, softmax
from textmi.training.batch import bucket_size
from textmi.training.learner import Learner, Objective
from textmi.training.network import StepInputs
from textmi.training.soap import Soap, nearer_eigenvectors

RECIPES = pytest.mark.parametrize("recipe", ["paper", "lstm"])
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


def network_for(recipe, dtype=torch.float64, has_given=False, **settings):
    config = Recipe(recipe, {"width": 8} | settings).config_for(0)
    return random_network(dtype=dtype, has_given=has_given, **config.model_dump())


def inputs_for(rate, device="cpu"):
    batch = random_batch().to(torch.device(device))
    generator = None if device == "meta" else torch.Generator(device).manual_seed(0)
    return batch, Dropout.draw(batch, 8, rate, generator), batch.scored / 16


def as_step(batch, dropout, shares):
    return StepInputs(batch, dropout.noise, shares)


def gradients(network, loss):
    found = torch.autograd.grad(loss, list(network.parameters()), materialize_grads=True)
    return {
        "loss": loss.detach(),
        **dict(zip(dict(network.named_parameters()), found, strict=True)),
    }


def plain_loss(network, roles, batch, dropout, shares):
    return sum(network.loss(batch, role == CONDITIONAL, dropout, shares) for role in roles)


@RECIPES
@pytest.mark.parametrize("rate", [0, 0.5])
@pytest.mark.parametrize("roles", [(MARGINAL,), (CONDITIONAL,), ROLES], ids="+".join)
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32], ids=["exact", "onednn"])
def test_training_path(recipe, rate, roles, dtype, monkeypatch):
    monkeypatch.setattr(products, "ONEDNN_FROM_MULTIPLICATIONS", 0)
    monkeypatch.setattr(products, "PREFERS_ONEDNN", True)
    monkeypatch.setattr(softmax, "CHUNK_LOGITS", 0)
    monkeypatch.setattr(softmax, "CHUNK_MIN_ROWS", 8)
    network, inputs = network_for(recipe, dtype), inputs_for(rate)
    assert not inputs[0].scored.all()
    torch.testing.assert_close(
        gradients(network, Objective(network, roles)(as_step(*inputs)).sum()),
        gradients(network, plain_loss(network, roles, *inputs)),
    )


@RECIPES
def test_training_path_with_a_given_text(recipe):
    network, (batch, dropout, shares) = network_for(recipe, has_given=True), inputs_for(0.3)
    batch = replace(batch, given_lengths=batch.source_lengths // 2)
    given_only = replace(batch, source_lengths=batch.given_lengths, given_lengths=None)
    expected = sum(network.loss(read, True, dropout, shares) for read in (given_only, batch))
    found = Objective(network, ROLES)(as_step(batch, dropout, shares)).sum()
    torch.testing.assert_close(gradients(network, found), gradients(network, expected))


@RECIPES
@pytest.mark.parametrize("role", ROLES)
def test_scoring_path(recipe, role):
    network, batch = network_for(recipe), random_batch()
    found = TunedPath(network).log_q(batch, role == CONDITIONAL, batch.target[..., None])
    torch.testing.assert_close(
        -found[..., 0] * batch.scored, network(batch, role == CONDITIONAL).detach()
    )


@RECIPES
@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize(
    ("fused", "bf16", "tolerance"), [(True, False, 1e-4), (True, True, 0.05), (False, True, 0.05)]
)
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_the_fused_and_bf16_paths_arithmetic(recipe, role, fused, bf16, tolerance, device):
    network = network_for(recipe, torch.float32).to(device)
    batch, dropout, shares = inputs = inputs_for(0.2, device)
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        loss = TunedPath(network, fused, bf16).loss(batch, role == CONDITIONAL, dropout, shares)
        found = gradients(network, loss)
    assert loss.dtype == torch.float32
    expected = gradients(network, plain_loss(network, [role], *inputs))
    tolerance *= 10 if device == "cuda" and not bf16 else 1  # cuDNN uses TF32
    for name, gradient in expected.items():
        assert (found[name] - gradient).norm() <= tolerance * (gradient.norm() + 0.1), name


class DeviceWatch(TorchDispatchMode):
    """Notes each call that would make a GPU wait for its host, or the host for it."""

    WAITS = ("_local_scalar_dense", "nonzero", "masked_select", "unique", "equal")

    def __init__(self):
        super().__init__()
        self.faults, self.calls = [], 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.calls += 1
        given = [t for t in tree_leaves((args, kwargs)) if isinstance(t, torch.Tensor)]
        if any(name in str(function) for name in self.WAITS) and given[0].is_meta:
            self.faults.append(function)
            return 0
        result = function(*args, **(kwargs or {}))
        tensors = given + [t for t in tree_leaves(result) if isinstance(t, torch.Tensor)]
        if any(tensor.is_cpu and tensor.numel() > 1 for tensor in tensors):
            self.faults.append(function)
        return result


def test_the_watch_catches_both_faults():
    with DeviceWatch() as watch:
        torch.zeros(3, device="meta").sum().item()
        torch.arange(3)
    assert len(watch.faults) == 2


@RECIPES
@pytest.mark.parametrize("tuned", [False, True])
def test_a_step_stays_on_its_device_and_never_waits(recipe, tuned):
    network = network_for(recipe, torch.float32, gpu_path="tuned" if tuned else "plain").to("meta")
    learner, inputs = Learner(network, ROLES, network.config), inputs_for(0.5, "meta")
    with DeviceWatch() as watch:
        losses = learner.step(as_step(*inputs), rate=0.1)
    assert losses.is_meta
    assert watch.calls > 500
    assert watch.faults == []


@needs_cuda
def test_cuda_graphs_replay_the_eager_step():
    results = []
    for graphs in (False, True):
        network = network_for(
            "paper", torch.float32, gpu_path="graphs" if graphs else "tuned"
        ).cuda()
        learner = Learner(network, ROLES, network.config)
        results.append(
            [learner.step(as_step(*inputs_for(0.2, "cuda")), rate=0.1) for _ in range(3)]
        )
    torch.testing.assert_close(*results, rtol=0.01, atol=0.01)


def descend(make_optimiser, inputs, steps):
    torch.manual_seed(0)
    truth, weight = torch.randn(2, 4, inputs.shape[1], dtype=torch.float64)
    optimiser = make_optimiser(weight := torch.nn.Parameter(weight))
    for _ in range(steps):
        optimiser.zero_grad()
        (loss := (inputs @ (weight - truth).T).square().mean()).backward()
        optimiser.step()
    return weight.detach(), loss.item()


def test_soap_is_adamw_until_it_rotates_and_then_beats_it_on_correlated_inputs():
    torch.manual_seed(1)
    mixing = torch.randn(12, 12).double() * torch.logspace(0, -2, 12)[:, None]
    inputs = torch.randn(200, 12).double() @ mixing

    def soap(rotate):
        group = {"weight_decay": 0.01, "rotate": rotate}
        return lambda weight: Soap([{"params": [weight], **group}], 0.05, (0.9, 0.99))

    adamw = descend(
        lambda weight: torch.optim.AdamW([weight], 0.05, (0.9, 0.99), 1e-10), inputs, 150
    )
    torch.testing.assert_close(descend(soap(False), inputs, 150)[0], adamw[0])
    assert descend(soap(True), inputs, 150)[1] < adamw[1] / 3


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_a_basis_stays_orthonormal_and_nears_the_eigenvectors_whatever_the_rank(device):
    torch.manual_seed(0)
    truth = torch.linalg.qr(torch.randn(12, 12)).Q
    variances = torch.stack([0.5 ** torch.arange(12), 1e9 * torch.eye(12)[0], torch.zeros(12)])
    covariances, bases = (truth * variances[:, None]) @ truth.T, torch.eye(12).expand(3, -1, -1)
    for _ in range(30):
        bases = nearer_eigenvectors(covariances.to(device), bases.to(device)).float().cpu()
        torch.testing.assert_close(bases.mT @ bases, torch.eye(12).expand(3, -1, -1))
    torch.testing.assert_close((truth.T @ bases[0]).abs(), torch.eye(12), atol=1e-3, rtol=0)
    assert abs(truth[:, 0] @ bases[1, :, 0]) == pytest.approx(1, abs=1e-5)


def test_buckets_are_few_and_pad_little():
    sizes = {count: bucket_size(count, 8) for count in range(1, 1025)}
    assert all(n <= size <= max(n + 7, 1.25 * n) and size % 8 == 0 for n, size in sizes.items())
    assert len(set(sizes.values())) == 8 + 4 * 4
    assert bucket_size(1001, 1) == 1001


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_table_is_not_lent_again_while_any_view_of_it_lives(dtype):
    table = torch.ones(3, 2, dtype=torch.float64)
    row = products.table_like(table, dtype).fill_(7)[1]
    for _ in range(4):
        later = products.table_as(table, dtype)
        assert (later.dtype, later.tolist()) == (dtype, [[1, 1]] * 3)
    assert row.tolist() == [7, 7]


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_products_with_large_weights(monkeypatch, threads):
    monkeypatch.setattr(products, "PREFERS_ONEDNN", False)
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    generator = torch.Generator().manual_seed(0)
    stored = torch.randn(2100, 500, generator=generator)
    for weight in (stored, stored.t()):
        inputs = torch.randn(3, weight.shape[1], generator=generator)
        found = products.repeated_product(weight, 3)(inputs).double()
        torch.testing.assert_close(found, inputs.double() @ weight.double().t(), atol=1e-3, rtol=0)
