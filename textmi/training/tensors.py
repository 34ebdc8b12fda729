"""Tensors on disk, as safetensors."""

from collections.abc import Mapping
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor

from textmi.errors import TextmiError, option
from textmi.io.files import atomic_path

Weights = dict[str, Tensor]


def save_tensors(path: Path, tensors: Weights, metadata: dict[str, str] | None = None) -> None:
    on_host = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with atomic_path(path) as scratch:
        scratch.touch()
        usual_mode = scratch.stat().st_mode
        try:
            save_file(on_host, scratch, metadata)
        except SafetensorError as error:
            raise TextmiError(
                f"Cannot write {path} ({error}). Free some space, then run again with "
                f"{option('resume', True)}."
            ) from None
        scratch.chmod(usual_mode)  # safetensors makes files that only their owner can read


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> Weights:
    return {prefix + name: tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: Weights) -> Weights:
    return {name.removeprefix(prefix): tensors[name] for name in tensors if name.startswith(prefix)}
