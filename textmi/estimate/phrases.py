"""The codes in a result, in words that need no manual."""

from collections.abc import Mapping

_SKIPS = {
    "empty": "with an empty side",
    "bad_row": "unreadable",
    "too_long": "over the length limit",
    "repeated_header": "repeating the header",
    "copy_across_splits": "also in another split",
    "example": "shown to the model as examples",
    "no_context": "with no row before",
    "unseen_label": "with a label that training never had",
    "not_text": "with images, sound or files",
    "untranslated": "marked as untranslated",
    "leaked": "too like a training pair",
}
_GROUPINGS = {
    "duplicate": "exact copies",
    "near_copy": "near-copies",
    "same_source": "that share a source",
    "same_target": "that share a target",
    "same_given": "that share a third text",
}


def describe_skips(counts: Mapping[str, int]) -> str:
    return _described(counts, _SKIPS)


def describe_groups(counts: Mapping[str, int]) -> str:
    return _described(counts, _GROUPINGS)


def _described(counts: Mapping[str, int], meanings: Mapping[str, str]) -> str:
    return ", ".join(f"{count:,} {meanings.get(code, code)}" for code, count in counts.items())
