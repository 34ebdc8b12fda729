"""What goes wrong only beside a GPU, shown here without one."""

import errno
import json
from pathlib import Path

import pytest
import torch
import transformers
from support import generated_pairs, write_tsv
from tiny_models import saved_model

from textmi.errors import TextmiError
from textmi.filter.encoder import Encoder
from textmi.models.pretrained.base import Base, find_revision

CPU = torch.device("cpu")


@pytest.fixture
def fetched(monkeypatch):
    """The kernels that transformers asks a hub for, when it takes every device for a GPU."""
    from transformers.integrations import hub_kernels

    kernels = pytest.importorskip("kernels")
    names = []

    def fetch(name, **_):
        names.append(name)
        raise ConnectionError("the hub cannot be reached")

    monkeypatch.setattr(hub_kernels, "get_kernel_hub", fetch)
    monkeypatch.setattr(kernels.LayerRepository, "load", fetch)
    monkeypatch.setattr(hub_kernels, "get_device_type", lambda _: "xpu", raising=False)
    return names


def load(kind):
    return Base.load(kind, CPU, find_revision(kind))


def edit_config(kind, **settings):
    path = Path(kind, "config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


def test_no_kernel_is_fetched_for_tuning_or_for_an_encoder(fetched):
    saved_model("llama"), saved_model("bert")
    load("llama").network.train().eval()
    Encoder.load("bert", CPU).network.train().eval()
    assert fetched == []


def test_a_config_cannot_name_a_kernel(fetched):
    saved_model("mixtral", num_key_value_heads=2), saved_model("bert")
    ids = torch.tensor([[5, 6, 7]])
    expected = load("mixtral").network(ids).logits
    for kind in ("mixtral", "bert"):
        edit_config(kind, attn_implementation="kernels-community/flash-attn2")
    edit_config("mixtral", experts_implementation="sonicmoe")
    assert torch.equal(load("mixtral").network(ids).logits, expected)
    Encoder.load("bert", CPU)
    assert fetched == []


def test_a_layer_that_fetches_its_own_kernel_does_without(fetched, monkeypatch):
    saved_model("rwkv")
    for check in ("is_ninja_available", "is_torch_cuda_available"):
        monkeypatch.setattr(transformers.models.rwkv.modeling_rwkv, check, lambda: True)
    load("rwkv")
    assert fetched == []
    transformers.AutoModel.from_pretrained("rwkv", use_kernels=False)
    assert set(fetched) == {"kernels-community/rwkv"}  # the caller's own models are left alone


def test_quantised_weights_are_expanded_or_refused(fetched, monkeypatch):
    from transformers.quantizers.quantizer_finegrained_fp8 import FineGrainedFP8HfQuantizer

    saved_model("llama"), saved_model("bert")
    # On a GPU, this check passes, and leaves the weights quantised.
    monkeypatch.setattr(FineGrainedFP8HfQuantizer, "validate_environment", lambda *_, **__: None)
    edit_config("llama", quantization_config={"quant_method": "fp8", "weight_block_size": [8, 8]})
    assert {weight.dtype for weight in load("llama").network.parameters()} == {torch.float32}
    # Other methods need packages of their own, and leave this mark.
    monkeypatch.setattr(transformers.PreTrainedModel, "is_quantized", True, raising=False)
    with pytest.raises(TextmiError, match="is quantised"):
        load("llama")
    with pytest.raises(TextmiError, match="is quantised"):
        Encoder.load("bert", CPU)
    assert fetched == []


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("Tried to allocate 20.00 MiB"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        RuntimeError("MPS backend out of memory"),
        OSError(errno.ENOMEM, "Cannot allocate memory"),
        MemoryError(),
    ],
)
def test_a_full_device_is_not_called_damage(cli, trained, monkeypatch, error):
    def full(*_, **__):
        raise error

    saved_model("bert")
    monkeypatch.setattr(torch.nn.Module, "to", full)
    outcome = cli("score", trained.path, write_tsv("p.tsv", generated_pairs(5)))
    assert outcome.refused("Out of memory", "--device") and "damaged" not in outcome.err
    with pytest.raises(TextmiError, match="Out of memory"):
        Encoder.load("bert", CPU)
