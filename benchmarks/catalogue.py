"""Each measurement that the docs take a figure from, by name. The longest come first."""

from typing import NamedTuple


class Measurement(NamedTuple):
    arguments: str
    """What follows `python -m`."""
    timed: bool = False
    """It takes every core, and needs an idle machine. Any other takes one thread."""

    @property
    def command(self) -> str:
        return f"python -m {self.arguments}"


def _of(script: str, timed: bool = False) -> Measurement:
    return Measurement(f"benchmarks.{script}", timed)


_SCRATCH = "corpora.captions --recipes lstm transformer --sizes 10000"
CATALOGUE = {
    **{
        f"{corpus}-{recipe}{suffix}": _of(f"corpora.published {corpus} --config {recipe}{flag}")
        for corpus in ("iwslt14", "reuters")
        for recipe in ("default", "lstm")
        for suffix, flag in (("", ""), ("-shuffled", " --shuffled"))
    },
    "yardstick": _of("truth.yardstick --sizes 300 1000"),
    "leaks": _of("truth.leaks stock-30 zipf-long-tail instructed-labels own-word"),
    "captions": _of("corpora.captions"),
    "scratch-bf16": _of(_SCRATCH),
    "scratch-fp32": _of(f"{_SCRATCH} --set precision=fp32"),
    "europarl": _of("corpora.europarl fi es"),
    "judgements": _of("corpora.judgements"),
    "prompted": _of("corpora.prompted"),
}
