"""A run's files: their names, and reading them so that damage gets a message."""

import json
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from hashlib import blake2b, file_digest
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

import numpy as np
import pyarrow as pa
import tomli_w
from pydantic import BaseModel, Field, TypeAdapter, ValidationError, model_validator
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from textmi.data.corpus import SCHEMA, Corpus, arrow_stream
from textmi.data.folds import Folds
from textmi.data.groups import Groups
from textmi.errors import Notice, TextmiError, option
from textmi.estimate import score_table
from textmi.estimate.score_table import ScoreTable
from textmi.io.files import write_bytes, write_json
from textmi.io.options import ReadOptions
from textmi.models import FIRST_FAMILY, find_family
from textmi.runs.legacy.configs import hashed_settings, upgrade_config, upgrade_settings
from textmi.runs.legacy.folders import has_groups, upgrade_manifest, upgrade_pairs
from textmi.runs.outline import Outline
from textmi.scorer import MemberInfo
from textmi.training.config import Choices, Config
from textmi.training.devices import is_out_of_memory, no_room_for
from textmi.version import __version__

MANIFEST, CONFIG, RESULT, HISTORY = "run.json", "config.toml", "result.json", "history.json"
SANITY, SEEN, PAIRS, SCORES = "sanity.json", "seen.safetensors", "pairs.jsonl", "scores.arrow"
SPLITS, CONTROLS, REPEATS, FOLDS = "splits", "controls", "repeats", "folds"
FOLD_TABLE = "folds.safetensors"
OWN_COLUMNS = f"{SPLITS}/test-columns.arrow"
Stored = TypeVar("Stored")
_DAMAGE = (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError)


def is_run(folder: Path) -> bool:
    """By two marks, since overwriting deletes what passes."""
    return (folder / MANIFEST).is_file() and (folder / SEEN).is_file()


@contextmanager
def reading(path: Path) -> Iterator[Path]:
    """Whatever goes wrong while reading a run's file means that it is damaged, but for memory."""
    try:
        yield path
    except (*_DAMAGE, MemoryError) as error:
        if is_out_of_memory(error):
            raise no_room_for(path.parent) from None
        cause = str(error)
        if isinstance(error, ValidationError):
            problem = error.errors()[0]
            cause = f"{'.'.join(map(str, problem['loc'])) or 'the whole'}: {problem['msg']}"
        raise TextmiError(
            f"{path.parent} is damaged: cannot read {path.name} "
            f"({' '.join(cause.split())[:200]}). Restore it from a copy, or train again."
        ) from None


def read_as(
    kind: type[Stored], path: Path, upgrade: Callable[[Any], Any] = lambda stored: stored
) -> Stored:
    """A JSON file, checked against its type."""
    with reading(path):
        stored = json.loads(path.read_bytes(), parse_constant=_not_a_number)
        return TypeAdapter(kind).validate_python(upgrade(stored))


def _not_a_number(name: str) -> Any:
    raise ValueError(f"{name} is not a number")


FORMAT_VERSION = 4
_NOT_HASHED = {"recipe", "seed", "base", "checkpoint_seconds", "batch_parts", "gpu_path"}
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

    @classmethod
    def of(cls, options: ReadOptions) -> Self:
        return cls.model_validate(options, from_attributes=True)


class ModelsInfo(BaseModel):
    """What a training's models say of themselves, so that they need not be loaded to say it."""

    signature: str
    max_sequence_bits: float | None = None
    notices: tuple[Notice, ...] = ()
    labels: tuple[str, ...] = ()
    members: tuple[MemberInfo, ...] = ()
    may_round: bool = False


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    textmi_version: str = __version__
    data: dict[Split, str]
    """Each split's fingerprint."""
    settings_hash: str
    choices: Choices | None = None
    plan: Outline | None = None
    title: str = ""
    text_names: list[str] = []
    """Of the corpus that the test split came from, and of its columns."""
    folds: int | None = Field(None, ge=2)
    one_pass: bool = False
    """If so, the model scored each row of the corpus and then learned from it."""
    other_seeds: list[int] = []
    """Of the runs in `repeats/` whose bits are averaged with this one's."""
    given: str | None = None
    """The name of Z, without which the run cannot score."""
    question: Question
    provenance: Provenance | None = None
    notices: list[Notice] = []
    """About the training, repeated with every estimate."""
    familiar_bits_per_character: float | None = None
    sha256: dict[str, str] = {}
    """Of each file that scores depend on. Empty until the training has ended."""
    models: ModelsInfo | None = None
    scores_sha256: str | None = None
    """Of the score table, if the run has one."""

    @model_validator(mode="after")
    def _check_splits(self) -> Self:
        needed = {"test"} if self.scores_every_row else {"train", "valid", "test"}
        if missing := needed - self.data.keys():
            raise ValueError(f"data has no {min(missing)} split")
        return self

    @property
    def scores_every_row(self) -> bool:
        """If so, its `test` split is the whole corpus."""
        return bool(self.folds) or self.one_pass

    def write(self, folder: Path) -> None:
        write_json(folder / MANIFEST, self.model_dump(mode="json"))

    def verify_files(self, folder: Path) -> None:
        with reading(folder / MANIFEST):
            if not self.sha256 or not all(_is_inside(Path(name)) for name in self.sha256):
                raise ValueError("sha256 does not list the run's own files")
        verify_checksums(folder, (folder / name for name in self.sha256), self.sha256)


def _is_inside(name: Path) -> bool:
    return not name.anchor and ".." not in name.parts


def check_version(path: Path, latest: int) -> None:
    if (version := read_as(_Versioned, path).format_version) > latest:
        raise TextmiError(
            f"{path.parent} has format version {version}, from a later textmi; this one reads "
            f"up to {latest}. Upgrade textmi."
        )


def read_manifest(folder: Path) -> Manifest:
    check_version(folder / MANIFEST, FORMAT_VERSION)
    return read_as(Manifest, folder / MANIFEST, upgrade_manifest)


def write_config(folder: Path, config: Config) -> None:
    """It extends nothing, so that as a recipe it trains this model whatever `default` becomes."""
    write_bytes(folder / CONFIG, tomli_w.dumps({"extends": "", **config.model_dump()}).encode())


def read_config(folder: Path) -> Config:
    manifest = read_manifest(folder)
    with reading(folder / CONFIG) as path:
        stored = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        stored.pop("extends", None)
        config = find_family(stored.get("family", FIRST_FAMILY)).config_type(
            **upgrade_settings(stored)
        )
        if (
            settings_hash(hashed_settings(stored, manifest.format_version))
            != manifest.settings_hash
        ):
            raise ValueError("its settings are not those that the run was trained with")
    return upgrade_config(config)


def settings_hash(settings: Mapping[str, Any]) -> str:
    """For signatures. A base model's revision names its weights, so its folder may move."""
    text = json.dumps(_hashed_keys(settings), sort_keys=True)
    return blake2b(text.encode(), digest_size=3).hexdigest()


def _hashed_keys(settings: Mapping[str, Any]) -> dict[str, Any]:
    hashed = {key: value for key, value in settings.items() if key not in _NOT_HASHED}
    if "members" in settings:
        hashed["members"] = [_hashed_keys(member) for member in settings["members"]]
    return hashed


def checksums(folder: Path, paths: Iterable[Path]) -> dict[str, str]:
    sums = {}
    for path in paths:
        with reading(path), path.open("rb") as file:
            sums[path.relative_to(folder).as_posix()] = file_digest(file, "sha256").hexdigest()
    return sums


def verify_checksums(folder: Path, paths: Iterable[Path], stored: dict[str, str]) -> None:
    for name, sha256 in checksums(folder, paths).items():
        with reading(folder / name):
            if sha256 != stored.get(name):
                raise ValueError("its checksum has changed")


def split_path(folder: Path, name: str) -> Path:
    return folder / SPLITS / f"{name}.arrow"


def write_split(folder: Path, name: str, corpus: Corpus) -> None:
    """As text, which any family can train from again, with the whole corpus's groups."""
    (folder / SPLITS).mkdir(parents=True, exist_ok=True)
    groups = pa.record_batch(corpus.profile.groups._asdict())
    with arrow_stream(split_path(folder, name), pa.schema([*SCHEMA, *groups.schema])) as writer:
        for batch in corpus.batches():
            columns = [*batch.columns, *groups[: len(batch)].columns]
            writer.write_batch(pa.record_batch(columns, [*SCHEMA.names, *Groups._fields]))
            groups = groups[len(batch) :]


def read_split(folder: Path, name: str, question: Question) -> Corpus:
    if not (path := split_path(folder, name)).exists():
        raise TextmiError(
            f"{folder} has no {name} split in its {SPLITS}/ folder. Restore it, or give "
            f"{option('pairs')}."
        )

    def stored() -> Iterator[pa.RecordBatch]:
        with reading(path), pa.OSFile(str(path)) as file:
            yield from pa.ipc.open_stream(file)

    parts = [
        Groups(*map(np.array, b.select(Groups._fields).columns)) for b in stored() if has_groups(b)
    ]
    groups = Groups(*map(np.concatenate, zip(*parts, strict=True))) if parts else None
    columns_read = tuple(read_manifest(folder).text_names)
    options = ReadOptions(**question.model_dump(), columns_read=columns_read)
    return Corpus.of(
        f"the {name} split", lambda: map(upgrade_pairs, stored()), options, [path], groups=groups
    )


def write_own_columns(folder: Path, columns: pa.Table) -> None:
    """Stores the user's columns of the test split. A finished run that is resumed keeps its own."""
    if (folder / SPLITS).is_dir() and not (folder / OWN_COLUMNS).exists():
        with arrow_stream(folder / OWN_COLUMNS, columns.schema) as writer:
            writer.write_table(columns)


def read_own_columns(folder: Path, rows: int) -> pa.Table | None:
    """Gives None for a run that has none, such as one of an earlier release."""
    if not (folder / OWN_COLUMNS).exists():
        return None
    with reading(folder / OWN_COLUMNS) as path, pa.OSFile(str(path)) as file:
        columns = pa.ipc.open_stream(file).read_all()
        if len(columns) != rows:
            raise ValueError("its rows are not those of the test split")
    return columns


def write_score_table(folder: Path, scores: ScoreTable) -> None:
    """Stores the table, and then its checksum in the manifest."""
    with arrow_stream(folder / SCORES, score_table.SCHEMA) as writer:
        writer.write_table(scores.table)
    manifest = read_manifest(folder)
    manifest.scores_sha256 = checksums(folder, [folder / SCORES])[SCORES]
    manifest.write(folder)


def read_score_table(folder: Path) -> ScoreTable | None:
    """Gives None if the run never had one, or if its user has deleted it."""
    path, sha256 = folder / SCORES, read_manifest(folder).scores_sha256
    if sha256 is None or not path.exists():
        return None
    verify_checksums(folder, [path], {SCORES: sha256})
    with reading(path), pa.OSFile(str(path)) as file:
        return ScoreTable(pa.ipc.open_stream(file).read_all())


def fold_folder(folder: Path, fold: int) -> Path:
    return folder / FOLDS / str(fold + 1)


def write_folds(folder: Path, folds: Folds) -> None:
    write_bytes(folder / FOLD_TABLE, save({"pair_hashes": folds.pair_hashes, "keys": folds.keys}))


def read_folds(folder: Path, count: int) -> Folds:
    return Folds(count, **load_file(folder / FOLD_TABLE))


def seed_folder(folder: Path, seed: int) -> Path:
    return folder / REPEATS / f"seed-{seed}"
