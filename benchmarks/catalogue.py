"""Each measurement that the docs take a figure from, by name. The longest come first."""

from typing import NamedTuple


class Measurement(NamedTuple):
    arguments: str
    """What follows `python -m`."""
    timed: bool = False
    """It takes every core, and needs an idle machine. Any other takes one thread."""
    on_gpu: bool = False
    """A machine with no GPU leaves it as it is."""

    @property
    def command(self) -> str:
        return f"python -m {self.arguments}"


def _of(script: str, timed: bool = False) -> Measurement:
    return Measurement(f"benchmarks.{script}", timed)


def _on_gpu(script: str) -> Measurement:
    return Measurement(f"benchmarks.{script}", timed=True, on_gpu=True)


_SCRATCH = "corpora.captions --recipes lstm transformer --sizes 10000"
_GENERATED = "planted-0 planted-20 summary translation-long given-half"
_CRAWLS = "judged-fi judged-el judged-pl saved-rate"
_KNOWN_NOISE = (
    "clean-multi30k clean-iwslt14 clean-mozilla clean-news-de clean-news-zh clean-news-hr-bs "
    "clean-code-alpaca clean-headlines russian-in-ukrainian same-topic code-alpaca probes"
)
_RACES = "train-small train-paper train-transformer score score-transformer"
_BASE_RACES = "score-pretrained score-pretrained-ctranslate2 tune-pretrained"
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
    "calibration": _of(f"truth.calibration {_GENERATED}"),
    "gaussian": Measurement("textmi gaussian"),
    "scale": _of("speed.scale group score"),
    "pays-multi30k": _of("filtering.pays multi30k-half"),
    "crawls": _of(f"filtering.accuracy {_CRAWLS}"),
    "crawls-no-encoder": _of(f"filtering.accuracy {_CRAWLS} --encoder none"),
    "crawls-bicleaner": _of("filtering.accuracy bicleaner-fi bicleaner-el bicleaner-pl"),
    "known-noise": _of(f"filtering.accuracy {_KNOWN_NOISE}"),
    "known-noise-no-encoder": _of(f"filtering.accuracy {_KNOWN_NOISE} --encoder none"),
    "first-use": _of("speed.first_use", timed=True),
    "races": _of(f"speed.races {_RACES} --repeats 3", timed=True),
    "races-base": _of(f"speed.races {_BASE_RACES} --repeats 3", timed=True),
    "time-to-quality": _of("speed.races time-to-quality --repeats 1", timed=True),
    "interfaces": _of("speed.interfaces", timed=True),
    "precision": _of("speed.precision", timed=True),
    "gpu": _on_gpu("gpu scratch base default"),
    "gpu-iwslt14": _on_gpu("gpu lstm"),
    "gpu-ptb": _on_gpu("corpora.ptb --config paper"),
}
