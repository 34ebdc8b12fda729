"""Llama's layers on a CPU, from the library's own weights. `reading.py` has the plain path.

Tokens are packed with no padding, targets that follow one text share its pass, and the weights
that never change are multiplied in bf16 where training may use that.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention, silu

from textmi.training.products import FrozenMatrix

Item = tuple[tuple[int, ...], tuple[int, ...]]
"""What is read, and then a target."""
Products = Literal["fp32", "bf16", "int8_gradients"]
"""How the weights that never change are multiplied. The last scores in fp32."""
SHARING_TOKENS = 48
"""Of targets after a shorter text. More in one row would spend more on attention than is saved."""
CHUNK_STEPS = 256
BF16_ROWS = 32
"""oneDNN compiles its kernels anew for each number of rows, which took a quarter of a step."""
_FUSED = (
    ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    ("self_attn.o_proj",),
    ("mlp.gate_proj", "mlp.up_proj"),
    ("mlp.down_proj",),
)


class Packed(NamedTuple):
    """N tokens, which attention sees as B rows of T."""

    ids: Tensor  # (N,)
    positions: Tensor  # (N,)
    grid: Tensor  # (B, T): which token stands at each place
    places: Tensor  # (N,): where each token stands in the flattened grid
    visible: Tensor | None  # (B, 1, T, T), unless each row is one text
    scored: Tensor  # the token before each target token

    @classmethod
    def of(cls, items: Sequence[Item]) -> Self:
        rows: list[list[tuple[int, int, int]]] = []  # each token's id, position and target
        scored, last_read, start = [], None, 0
        for number, (read, target) in enumerate(items, 1):
            room = len(read) + max(len(read), SHARING_TOKENS)
            if read != last_read or len(rows[-1]) + len(target) > room:
                start, last_read = start + (len(rows[-1]) if rows else 0), read
                rows.append([(token, place, 0) for place, token in enumerate(read)])
            end = start + len(rows[-1])
            scored += [start + len(read) - 1, *range(end, end + len(target) - 1)]
            rows[-1] += [(token, at, number) for at, token in enumerate(target[:-1], len(read))]
        ids, positions, owners = torch.from_numpy(np.concatenate(rows)).unbind(1)
        lengths = torch.tensor([len(row) for row in rows])
        real = torch.arange(int(lengths.max())) < lengths[:, None]
        grid = real.flatten().cumsum(0).view_as(real) - 1
        visible = None
        if len(rows) < len(items):
            keys = owners[grid][:, None, None]
            visible = ((keys == 0) | (keys == keys.mT)).tril()
        places = real.flatten().nonzero()[:, 0]
        return cls(ids, positions, grid, places, visible, torch.tensor(scored))

    def rounded(self) -> Self:
        """With more tokens that nothing attends to, and more scored ones."""
        names = "ids", "positions", "places", "scored"
        return self._replace(**{name: _rounded(getattr(self, name)) for name in names})


def _rounded(indices: Tensor) -> Tensor:
    return pad(indices, (0, -len(indices) % BF16_ROWS))


class Llama:
    def __init__(self, network: Any) -> None:
        self.network = network
        with torch.inference_mode(False):
            layers = network.model.layers
            self._matrices = [[_fused(layer, names) for names in _FUSED] for layer in layers]
            self._output = FrozenMatrix(network.get_output_embeddings().weight.detach())

    @staticmethod
    def computes(network: Any) -> bool:
        config = network.config
        return (
            config.model_type == "llama"
            and network.device.type == "cpu"
            and config.hidden_act == "silu"
            and not (config.attention_bias or config.mlp_bias or config.attention_dropout)
            and config.rope_parameters["rope_type"] in ("default", "llama3")
        )

    def logit_chunks(self, items: Sequence[Item], lora: Mapping[str, Tensor]) -> Iterator[Tensor]:
        states = self._states(Packed.of(items), lora, torch.float32)
        return map(self._output.times, states.split(CHUNK_STEPS))

    def states(
        self, items: Sequence[Item], lora: Mapping[str, Tensor], products: Products
    ) -> Tensor:
        """Return what the output layer reads before each target token."""
        packed = Packed.of(items)
        if products == "bf16":
            return self._states(packed.rounded(), lora, torch.bfloat16)[
                : len(packed.scored)
            ].float()
        return self._states(packed, lora, torch.float32, products == "int8_gradients")

    def nats(
        self, items: Sequence[Item], lora: Mapping[str, Tensor], wanted: Tensor, bf16: bool
    ) -> Tensor:
        if not bf16:
            states = self._states(Packed.of(items), lora, torch.float32)
            return _Nats.apply(states, self._output, wanted)
        states = self._states(Packed.of(items).rounded(), lora, torch.bfloat16)
        return _Nats.apply(states, self._output, _rounded(wanted))[: len(wanted)]

    def _states(
        self,
        packed: Packed,
        lora: Mapping[str, Tensor],
        dtype: torch.dtype,
        rough_gradients: bool = False,
    ) -> Tensor:
        body = self.network.model
        states = body.embed_tokens.weight.detach()[packed.ids]
        cos, sin = (part[0, :, None] for part in body.rotary_emb(states, packed.positions[None]))
        sin[..., : sin.shape[-1] // 2].neg_()

        def normed(norm: Any) -> Tensor:
            return _Norm.apply(states, norm.weight.detach(), norm.variance_epsilon, dtype)

        for number, (layer, matrices) in enumerate(zip(body.layers, self._matrices, strict=True)):
            looking, merging, widening, narrowing = (
                (matrix, *_factors(lora, f"model.layers.{number}", names, dtype), rough_gradients)
                for matrix, names in zip(matrices, _FUSED, strict=True)
            )
            heads = _Adapted.apply(normed(layer.input_layernorm), *looking).float()
            found = self._attend(heads.unflatten(1, (-1, cos.shape[-1])), cos, sin, packed)
            if layer is body.layers[-1]:  # nothing reads the other positions from here on
                states, found = states[packed.scored], found[packed.scored]
            states = states + _Adapted.apply(found.to(dtype), *merging)
            wide = _Adapted.apply(normed(layer.post_attention_layernorm), *widening)
            gates, values = wide.chunk(2, 1)
            states = states + _Adapted.apply(silu(gates) * values, *narrowing)
        return normed(body.norm)

    def _attend(self, heads: Tensor, cos: Tensor, sin: Tensor, packed: Packed) -> Tensor:
        """From every query, key and value (N, heads, D), to what each token finds (N, W)."""
        config = self.network.config
        queries, keys = config.num_attention_heads, config.num_key_value_heads
        turning, values = heads.split([queries + keys, keys], 1)
        turned = torch.addcmul(turning * cos, turning.roll(cos.shape[-1] // 2, 2), sin)
        turned, values = (
            part.index_select(0, packed.grid.flatten()).unflatten(0, packed.grid.shape)
            for part in (turned, values)
        )
        query, key, value = (t.transpose(1, 2) for t in (*turned.split([queries, keys], 2), values))
        found = scaled_dot_product_attention(
            query, key, value, packed.visible, is_causal=packed.visible is None, enable_gqa=True
        )
        return found.transpose(1, 2).flatten(2).flatten(0, 1).index_select(0, packed.places)


def _fused(layer: Any, names: Sequence[str]) -> FrozenMatrix:
    """The library's own weights become views of it, so no memory is added."""
    weights = [layer.get_submodule(name).weight for name in names]
    whole = torch.cat([weight.detach() for weight in weights])
    for weight, part in zip(weights, whole.split([*map(len, weights)]), strict=True):
        weight.data = part
    return FrozenMatrix(whole)


def _factors(
    lora: Mapping[str, Tensor], layer: str, names: Sequence[str], dtype: torch.dtype
) -> tuple[Tensor | None, Tensor | None]:
    """Those of several matrices with one input, as one pair."""
    if not lora:
        return None, None
    down, up = ([lora[f"{layer}.{n}.lora_{side}.default.weight"] for n in names] for side in "AB")
    return torch.cat(down).to(dtype), torch.block_diag(*up).to(dtype)


class _Adapted(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, matrix: FrozenMatrix, down: Any, up: Any, rough: bool
    ) -> Tensor:
        if down is None:
            return matrix.times(inputs)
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


class _Nats(torch.autograd.Function):
    """The output layer and its loss. A chunk's gradient is taken while its logits are at hand."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, matrix: FrozenMatrix, wanted: Tensor) -> Tensor:
        nats, ctx.slopes = [], []
        for part, ids in zip(states.split(CHUNK_STEPS), wanted.split(CHUNK_STEPS), strict=True):
            log_q = matrix.times(part).float()
            nats.append(-torch.log_softmax(log_q, 1, out=log_q).gather(1, ids[:, None])[:, 0])
            if ctx.needs_input_grad[0]:
                errors = log_q.exp_()
                errors[torch.arange(len(ids)), ids] -= 1
                ctx.slopes.append(matrix.turned_times(errors.to(states.dtype)))
        return torch.cat(nats)

    @staticmethod
    def backward(ctx: Any, d_nats: Tensor) -> tuple[Tensor | None, ...]:
        return torch.cat(ctx.slopes).mul_(d_nats[:, None]), None, None
