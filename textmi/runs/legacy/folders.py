"""The files of earlier formats' run folders.

Format 1 has no third text and no links between texts, and its splits hold token ids too. Formats 1
and 2 store no groups. Formats 1 to 3 have no score table, so their test splits are scored afresh.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textmi.data.corpus import SCHEMA, Corpus
from textmi.data.groups import Groups, Keys
from textmi.io.options import NO_GROUPS
from textmi.runs.legacy.configs import key_name


def upgrade_manifest(stored: dict[str, Any]) -> dict[str, Any]:
    manifest = {"question": {"group": NO_GROUPS}} | stored
    match manifest.get("choices"):
        case [built_in, [*keys]]:
            manifest["choices"] = built_in, sorted({key_name(key) for key in keys})
    return manifest


def asks_alike(version: int, stored: Any, asked: Any) -> bool:
    """Compares a begun run's reading options with today's. Format 1 recorded none."""
    return bool(stored == asked or (version == 1 and not asked.labels))


def scores_in_fp32(version: int) -> bool:
    """Their stored figures are exact, and so must be any that stand beside them."""
    return version < 4


def has_groups(split: pa.RecordBatch) -> bool:
    return Groups._fields[0] in split.schema.names


def upgrade_pairs(batch: pa.RecordBatch) -> pa.RecordBatch:
    absent = {field.name: pa.nulls(len(batch), field.type) for field in SCHEMA}
    stored = dict(zip(batch.schema.names, batch.columns, strict=True))
    columns = absent | {"leaked": [False] * len(batch)} | stored
    return pa.record_batch([columns[name] for name in SCHEMA.names], schema=SCHEMA)


def upgrade_seen(stored: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """In format 2, the lowest bit of a text's key said whether it was short."""
    return stored | {
        key: stored[key] | 1 for key in ("source_keys", "target_keys") if key in stored
    }


def stores_other_groups(version: int) -> bool:
    """Says whether a run's stored groups, and so its folds, follow a rule that is not today's."""
    return version == 3


def keep_begun_folds(
    version: int, fold_of: NDArray[np.intp], count: int, pair_hashes: Keys, begun: Iterable[Corpus]
) -> NDArray[np.intp]:
    """Earlier formats grouped rows otherwise. The folds whose test splits are `begun` keep them."""
    if version >= 4:
        return fold_of
    tests = [corpus.profile.pair_hashes for corpus in begun]
    if all(np.array_equal(pair_hashes[fold_of == fold], test) for fold, test in enumerate(tests)):
        return fold_of
    if len(tests) < count:
        fold_of = len(tests) + fold_of % (count - len(tests))
    for fold, test in enumerate(tests):
        fold_of = np.where(np.isin(pair_hashes, test), fold, fold_of)
    return fold_of
