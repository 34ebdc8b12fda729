"""`run.json` and `config.toml`: what a run is, and whether its files are whole."""

import tomllib
from collections.abc import Iterable
from hashlib import file_digest
from pathlib import Path
from typing import Literal, Self

import tomli_w
from pydantic import BaseModel, Field, model_validator

from textmi.errors import Notice, TextmiError
from textmi.io.files import write_bytes, write_json
from textmi.io.options import NO_GROUPS
from textmi.models import FIRST_FAMILY, find_family
from textmi.runs.layout import CONFIG, MANIFEST, read_as, reading
from textmi.training.config import Choices, Config
from textmi.version import __version__

FORMAT_VERSION = 2
Split = Literal["train", "valid", "test", "extra"]


class _Versioned(BaseModel):
    format_version: int


class Provenance(BaseModel):
    """How a run was made, for a report's methods paragraph."""

    command: str = ""
    description: str = ""
    pairs: dict[Split, int]
    versions: dict[str, str]
    device: str
    path: str = ""
    processes: int
    threads: int


class Question(BaseModel):
    """The reading options that still matter once the splits are stored."""

    given_column: str | None = None
    context: int | None = None
    group: str | None = None
    labels: bool = False


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    textmi_version: str = __version__
    data: dict[Split, str]
    """Each split's fingerprint."""
    settings_hash: str
    choices: Choices | None = None
    folds: int | None = Field(None, ge=2)
    given: str | None = None
    """The name of Z, without which the run cannot score."""
    question: Question = Question(group=NO_GROUPS)
    """By default, what format 1 did: it linked no texts."""
    provenance: Provenance | None = None
    notices: list[Notice] = []
    """About the training, repeated with every estimate."""
    familiar_bits_per_character: float | None = None
    sha256: dict[str, str] = {}
    """Of each file that scores depend on. Empty until the training has ended."""

    @model_validator(mode="after")
    def _check_splits(self) -> Self:
        if missing := ({"test"} if self.folds else {"train", "valid", "test"}) - self.data.keys():
            raise ValueError(f"data has no {min(missing)} split")
        return self

    def write(self, folder: Path) -> None:
        write_json(folder / MANIFEST, self.model_dump(mode="json"))

    def verify_files(self, folder: Path) -> None:
        with reading(folder / MANIFEST):
            if not self.sha256 or not all(_is_inside(Path(name)) for name in self.sha256):
                raise ValueError("sha256 does not list the run's own files")
        for name, found in checksums(folder, (folder / name for name in self.sha256)).items():
            with reading(folder / name):
                if found != self.sha256[name]:
                    raise ValueError("its checksum has changed")


def _is_inside(name: Path) -> bool:
    return not name.anchor and ".." not in name.parts


def read_manifest(folder: Path) -> Manifest:
    version = read_as(_Versioned, folder / MANIFEST).format_version
    if version > FORMAT_VERSION:
        raise TextmiError(
            f"{folder} has format version {version}, from a later textmi; this one reads up to "
            f"{FORMAT_VERSION}. Upgrade textmi."
        )
    return read_as(Manifest, folder / MANIFEST)


def write_config(folder: Path, config: Config) -> None:
    """It extends nothing, so that as a recipe it trains this model whatever `default` becomes."""
    write_bytes(folder / CONFIG, tomli_w.dumps({"extends": "", **config.model_dump()}).encode())


def read_config(folder: Path) -> Config:
    with reading(folder / CONFIG) as path:
        stored = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        stored.pop("extends", None)
        return find_family(stored.get("family", FIRST_FAMILY)).config_type(**stored)


def checksums(folder: Path, paths: Iterable[Path]) -> dict[str, str]:
    sums = {}
    for path in paths:
        with reading(path), path.open("rb") as file:
            sums[path.relative_to(folder).as_posix()] = file_digest(file, "sha256").hexdigest()
    return sums
