"""`run.json` and `config.toml`: what a run is, and whether its files are whole."""

import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from hashlib import file_digest
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import BaseModel
from safetensors import SafetensorError

from textmi.config import Config
from textmi.errors import TextmiError
from textmi.files import read_json, write_bytes, write_json
from textmi.notice import Notice
from textmi.version import __version__

FORMAT_VERSION = 1
MANIFEST, CONFIG, RESULT, HISTORY = "run.json", "config.toml", "result.json", "history.json"
SANITY, SEEN = "sanity.json", "seen.safetensors"


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    textmi_version: str = __version__
    data: dict[str, str]
    """Each split's fingerprint."""
    settings_hash: str
    notices: list[Notice] = []
    """About the training, repeated with every estimate."""
    familiar_bits_per_character: float | None = None
    sha256: dict[str, str] = {}
    """Of each file that scores depend on. Empty until the training has ended."""

    def write(self, folder: Path) -> None:
        write_json(folder / MANIFEST, self.model_dump(mode="json"))


def weights_path(folder: Path, role: str) -> Path:
    return folder / f"{role}.safetensors"


def split_path(folder: Path, split: str) -> Path:
    return folder / "splits" / f"{split}.arrow"


@contextmanager
def reading(path: Path) -> Iterator[Path]:
    """Whatever goes wrong while reading a run's file means that it is damaged."""
    try:
        yield path
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        cause = " ".join(str(error).split())[:200]
        raise TextmiError(
            f"The run {path.parent} is damaged: cannot read {path.name} ({cause}). "
            "Restore it from a copy, or train again."
        ) from None


def read_manifest(folder: Path) -> Manifest:
    with reading(folder / MANIFEST) as path:
        stored = read_json(path)
        if stored["format_version"] > FORMAT_VERSION:
            raise TextmiError(
                f"{folder} has format version {stored['format_version']}, from a later textmi; "
                f"this one reads up to {FORMAT_VERSION}. Upgrade textmi."
            )
        return Manifest.model_validate(stored)


def write_config(folder: Path, config: Config) -> None:
    write_bytes(folder / CONFIG, tomli_w.dumps(config.model_dump()).encode())


def read_config(folder: Path) -> Config:
    with reading(folder / CONFIG) as path:
        return Config(**tomllib.loads(path.read_text(encoding="utf-8-sig")))


def checksums(paths: Iterable[Path]) -> dict[str, str]:
    sums = {}
    for path in paths:
        with reading(path), path.open("rb") as file:
            sums[path.name] = file_digest(file, "sha256").hexdigest()
    return sums


def verify_files(folder: Path, manifest: Manifest, paths: Iterable[Path]) -> None:
    for name, found in checksums(paths).items():
        with reading(folder / name):
            if found != manifest.sha256[name]:
                raise ValueError("its checksum has changed")


def read_stored(path: Path) -> Any:
    with reading(path):
        return read_json(path)
