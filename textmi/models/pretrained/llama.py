"""Llama's layers on any device, from the library's own weights. `reading.py` has the plain path.

Tokens are packed with no padding, and the weights that never change may be multiplied in bf16.
Nothing here makes the host wait for the device.
"""

import threading
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import silu

from textmi.models.pretrained.attention import Attention
from textmi.models.pretrained.packing import Packed
from textmi.training.products import FrozenMatrix

Products = Literal["fp32", "bf16", "int8_gradients"]
"""How the weights that never change are multiplied. The last scores in fp32."""
Lora = Mapping[str, Tensor]
Prefix = list[tuple[Tensor, Tensor]]
"""Each layer's keys and values (1, heads, tokens, D) for a text that comes before every item."""
MERGED_ROLES = 2
_FUSED = (
    ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    ("self_attn.o_proj",),
    ("mlp.gate_proj", "mlp.up_proj"),
    ("mlp.down_proj",),
)


class _Linear(NamedTuple):
    """A matrix, and LoRA's two factors where they are apart from it."""

    matrix: FrozenMatrix
    down: Tensor | None = None
    up: Tensor | None = None
    has_rough_gradients: bool = False

    def __call__(self, inputs: Tensor) -> Tensor:
        return self.matrix.times(inputs) if self.down is None else _Adapted.apply(inputs, *self)


class Llama:
    def __init__(self, network: Any) -> None:
        self.network = network
        layers = network.model.layers
        self._matrices = [[_fused(layer, names) for names in _FUSED] for layer in layers]
        self.output = FrozenMatrix(network.get_output_embeddings().weight)
        self._merged: deque[tuple[Lora, list[list[_Linear]]]] = deque(maxlen=MERGED_ROLES)
        self._merging = threading.Lock()

    @staticmethod
    def computes(network: Any) -> bool:
        config = network.config
        return (
            config.model_type == "llama"
            and config.hidden_act == "silu"
            and not (config.attention_bias or config.mlp_bias or config.attention_dropout)
            and config.rope_parameters["rope_type"] in ("default", "llama3")
        )

    def states(
        self, packed: Packed, lora: Lora, products: Products, prefix: Prefix | None = None
    ) -> Tensor:
        """Return what the output layer reads at the scored places, in the products' precision."""
        dtype = torch.bfloat16 if products == "bf16" else torch.float32
        linears = [
            [
                _Linear(matrix, *_factors(lora, number, names, dtype), products == "int8_gradients")
                for matrix, names in zip(matrices, _FUSED, strict=True)
            ]
            for number, matrices in enumerate(self._matrices)
        ]
        return self._run(packed, linears, dtype, prefix)

    def merged_states(self, packed: Packed, lora: Lora) -> Tensor:
        """The same in bf16, for a LoRA that will not change, and so is added to the weights."""
        with self._merging:
            linears = next((linears for own, linears in self._merged if own is lora), None)
            if linears is None:
                linears = self._merge(lora)
                self._merged.append((lora, linears))
        return self._run(packed, linears, torch.bfloat16)

    def _merge(self, lora: Lora) -> list[list[_Linear]]:
        linears: list[list[_Linear]] = []
        for number, matrices in enumerate(self._matrices):
            linears.append([])
            for matrix, names in zip(matrices, _FUSED, strict=True):
                down, up = _factors(lora, number, names, torch.float32)
                assert down is not None and up is not None
                linears[-1].append(_Linear(matrix.plus_in_bf16(up, down)))
        return linears

    def read_prefix(self, ids: Sequence[int], products: Products) -> Prefix:
        prefix: Prefix = []
        packed = Packed.of([(tuple(ids), (0,))]).to(self.network.device)
        linears = [[_Linear(matrix) for matrix in matrices] for matrices in self._matrices]
        dtype = torch.bfloat16 if products == "bf16" else torch.float32
        self._run(packed, linears, dtype, record=prefix)
        return prefix

    def _run(
        self,
        packed: Packed,
        linears: Sequence[Sequence[_Linear]],
        dtype: torch.dtype,
        prefix: Prefix | None = None,
        record: Prefix | None = None,
    ) -> Tensor:
        """Run the layers. Their keys and values are added to `record`, if that is given."""
        body = self.network.model
        prefix_tokens = prefix[0][0].shape[2] if prefix else 0
        attend = Attention(packed, prefix_tokens, dtype)
        states = body.embed_tokens.weight.detach().index_select(0, packed.ids)
        cos, sin = body.rotary_emb(states, packed.positions[None] + prefix_tokens)
        cos, sin = cos[0, :, None], sin[0, :, None]
        sin[..., : sin.shape[-1] // 2].neg_()

        def normed(norm: Any) -> Tensor:
            return _Norm.apply(states, norm.weight.detach(), norm.variance_epsilon, dtype)

        for number, layer in enumerate(body.layers):
            to_heads, from_heads, widen, narrow = linears[number]
            heads = to_heads(normed(layer.input_layernorm))
            query, key, value = self._by_row(heads, cos, sin, packed.grid)
            if record is not None:
                record.append((key, value))
            if prefix:
                key, value = map(_after, prefix[number], (key, value))
            attended = attend(query, key, value).index_select(0, packed.places)
            if layer is body.layers[-1]:  # nothing reads the other positions from here on
                states = states.index_select(0, packed.scored)
                attended = attended.index_select(0, packed.scored)
            states = states + from_heads(attended)
            gates, values = widen(normed(layer.post_attention_layernorm)).chunk(2, 1)
            states = states + narrow(silu(gates) * values)
        return normed(body.norm)

    def _by_row(self, heads: Tensor, cos: Tensor, sin: Tensor, grid: Tensor) -> list[Tensor]:
        """Turn each token's queries and keys by its position. Each result is (B, heads, T, D)."""
        config = self.network.config
        queries, keys = config.num_attention_heads, config.num_key_value_heads
        turning, values = heads.unflatten(1, (-1, cos.shape[-1])).split([queries + keys, keys], 1)
        turned = torch.addcmul(turning * cos, turning.roll(cos.shape[-1] // 2, 2), sin)
        turned = turned.to(values.dtype)
        turned, values = (
            part.index_select(0, grid.flatten()).unflatten(0, grid.shape)
            for part in (turned, values)
        )
        return [part.transpose(1, 2) for part in (*turned.split([queries, keys], 2), values)]


def _after(prefix: Tensor, own: Tensor) -> Tensor:
    return torch.cat([prefix.expand(len(own), -1, -1, -1), own], 2)


def _fused(layer: Any, names: Sequence[str]) -> FrozenMatrix:
    return FrozenMatrix(*(layer.get_submodule(name).weight for name in names))


def _factors(
    lora: Lora, layer: int, names: Sequence[str], dtype: torch.dtype
) -> tuple[Tensor | None, Tensor | None]:
    """Return those of several matrices with one input, as one pair."""
    if not lora:
        return None, None
    down = [lora[f"model.layers.{layer}.{name}.lora_A.default.weight"] for name in names]
    up = [lora[f"model.layers.{layer}.{name}.lora_B.default.weight"] for name in names]
    if len(names) == 1:
        return down[0].to(dtype), up[0].to(dtype)
    return torch.cat(down).to(dtype), torch.block_diag(*up).to(dtype)


class _Adapted(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, matrix: FrozenMatrix, down: Tensor, up: Tensor, rough: bool
    ) -> Tensor:
        narrow = inputs @ down.t()
        ctx.turned_times = matrix.roughly_turned_times if rough else matrix.turned_times
        ctx.save_for_backward(inputs, narrow, down, up)
        return matrix.times(inputs).addmm_(narrow, up.t())

    @staticmethod
    def backward(ctx: Any, d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        inputs, narrow, down, up = ctx.saved_tensors
        d_narrow, d_inputs = d_outputs @ up, None
        if ctx.needs_input_grad[0]:
            d_inputs = ctx.turned_times(d_outputs).addmm_(d_narrow, down)
        return d_inputs, None, d_narrow.t() @ inputs, (narrow.t() @ d_outputs).t(), None


class _Norm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, states: Tensor, weight: Tensor, epsilon: float, dtype: Any) -> Tensor:
        scale = states.norm(dim=1, keepdim=True).square_().div_(len(weight)).add_(epsilon).rsqrt_()
        ctx.save_for_backward(unit := states * scale, scale, weight)
        return (unit * weight).to(dtype)

    @staticmethod
    def backward(ctx: Any, d_normed: Tensor) -> tuple[Tensor | None, ...]:
        unit, scale, weight = ctx.saved_tensors
        d_unit = d_normed.float() * weight
        along = (d_unit * unit).mean(1, keepdim=True)
        return d_unit.addcmul_(unit, along, value=-1).mul_(scale), None, None, None
