"""Keeping transformers from fetching compiled kernels from a hub and running them.

It does so by default on a GPU, where a model's config names a kernel, in a few architectures such
as RWKV, and for quantised weights. `trust_remote_code=False` stops none of these.
"""

from contextlib import AbstractContextManager
from typing import Any, NoReturn
from unittest.mock import patch

import torch

from textmi.errors import TextmiError

WITHOUT_KERNELS: dict[str, Any] = {
    "use_kernels": False,
    "attn_implementation": None,
    "experts_implementation": None,
}
"""Keywords for a network's `from_pretrained`. None sets aside what its config.json names."""


def refusing_kernels() -> AbstractContextManager[Any]:
    """For layers that fetch a kernel as they are built. They fall back to torch where they can."""

    def refuse(name: str, **_: Any) -> NoReturn:
        raise ImportError(f"It needs the kernel {name}, and textmi runs no code from a hub.")

    return patch("transformers.integrations.hub_kernels.get_kernel_hub", refuse, create=True)


def ask_for_plain_weights(config: Any) -> None:
    """Has quantised weights expanded as they load, by the methods that can do so."""
    for part in (config, config.get_text_config()):
        if isinstance(getattr(part, "quantization_config", None), dict):
            part.quantization_config["dequantize"] = True


def check_is_plain(network: torch.nn.Module, name: str) -> None:
    """Quantised layers may fetch their kernels as late as the first batch."""
    if any(getattr(layer, "is_quantized", False) for layer in network.modules()):
        raise TextmiError(
            f"hf:{name} is quantised in a way that can need code from a hub, which textmi never "
            "runs. Choose the model that it was made from."
        )
