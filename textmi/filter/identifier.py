"""py3langid's scores for a whole batch of texts, several times faster than one text at a time."""

import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

NO_LANGUAGE = "zxx"
READ_CHARACTERS = 500


@cache
def library_identifier() -> Any:
    """Return our own, since a caller may have narrowed the shared one to a few languages."""
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE)


@cache
def known_languages() -> tuple[str, ...]:
    return tuple(dict.fromkeys(library_identifier().nb_classes))


def language_scores(texts: Sequence[str]) -> NDArray[np.float32]:
    """Return (texts, languages) of log chances, less each text's highest.

    A text in which the identifier finds nothing has zero for every language.
    """
    identifier, counts = library_identifier(), _feature_counts(texts)
    used, columns = np.unique(counts.indices, return_inverse=True)
    weights = scipy.sparse.csr_array(
        (np.log1p(counts.data), columns, counts.indptr), (len(texts), len(used))
    )
    by_class = weights @ identifier.nb_ptc[used].astype(np.float32) + identifier.nb_pc
    by_class[np.diff(counts.indptr) == 0] = 0
    # A language that is written in two scripts has a class for each.
    scores = np.full((len(known_languages()), len(texts)), -np.inf, np.float32)
    for language, column in zip(identifier.nb_classes, by_class.T, strict=True):
        row = scores[known_languages().index(language)]
        np.maximum(row, column, out=row)
    return (scores - scores.max(0)).T


@cache
def _automaton() -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    identifier = library_identifier()
    row_starts = np.asarray(identifier.tk_row).astype(np.int64) << 8
    return np.asarray(identifier.tk_nextmove), row_starts, np.asarray(identifier.tk_output)


def _feature_counts(texts: Sequence[str]) -> "scipy.sparse.csr_array":
    """Walk the library's automaton over all the texts at once, a byte at a time."""
    moves, row_starts, outputs = _automaton()
    encoded = [_as_bytes(text) for text in texts]
    lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
    letters, starts = np.frombuffer(b"".join(encoded), np.uint8), lengths.cumsum() - lengths
    longest_first = np.argsort(-lengths)
    places, states = starts[longest_first], np.zeros(len(texts), np.int64)
    reached = np.zeros(len(letters), np.int64)
    for count in (len(texts) - np.bincount(lengths).cumsum()[:-1]).tolist():
        places = places[:count]
        states = reached[places] = moves[row_starts[states[:count]] + letters[places]]
        places = places + 1
    features, rows = outputs[reached], np.repeat(np.arange(len(texts)), lengths)
    cells = rows[features >= 0], features[features >= 0]
    shape = len(texts), len(library_identifier().nb_ptc)
    counts = scipy.sparse.csr_array((np.ones(len(cells[0]), np.float32), cells), shape)
    counts.sum_duplicates()  # scipy 1.13.0 does not do that unasked
    return counts


def _as_bytes(text: str) -> bytes:
    text = " ".join(text[:READ_CHARACTERS].split())
    text = unicodedata.normalize("NFC", text.lower() if text.isupper() else text)
    return text.encode(errors="surrogatepass")
