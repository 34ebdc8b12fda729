"""A network that is too large for its device in fp32, and still computes in fp32.

Each layer's weights are held in the narrowest type that loses nothing, which is the checkpoint's
own, and on the host once the device is full. They are widened only while that layer runs.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn


def hold_compactly(network: Any, device: torch.device, room_bytes: float) -> None:
    """For a network in fp32 on the host, whose weights will need no gradient."""
    layers = [*_layers(network, set(network._no_split_modules or ()))]
    held = {weight: _narrowest(weight.data) for layer in layers for weight in layer.parameters()}
    for weight in held:
        weight.data = weight.new_empty(0, device=device)
    room_bytes -= sum(weight.nbytes for weight in network.to(device).parameters())
    for weight, values in held.items():
        room_bytes -= values.nbytes
        held[weight] = values.to(device) if room_bytes >= 0 else values

    def widen(layer: nn.Module, *_: object) -> None:
        for weight in layer.parameters():
            weight.data = held[weight].to(device).float()

    def release(layer: nn.Module, *_: object) -> None:
        for weight in layer.parameters():
            weight.data = weight.new_empty(0)

    for layer in layers:
        layer.register_forward_pre_hook(widen)
        layer.register_forward_hook(release, always_call=True)


def _layers(module: nn.Module, kinds: set[str]) -> Iterator[nn.Module]:
    """Those that transformers says may each have a device of their own, so that nothing outside
    one reads its weights. Embeddings may be named too, but the output layer shares them."""
    for child in module.children():
        if isinstance(module, nn.ModuleList) and type(child).__name__ in kinds:
            yield child
        else:
            yield from _layers(child, kinds)


def _narrowest(values: Tensor) -> Tensor:
    narrowed = (values.to(dtype) for dtype in (torch.bfloat16, torch.float16))
    return next((own for own in narrowed if torch.equal(own.float(), values)), values)
