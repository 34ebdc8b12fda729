"""The contents, as a page."""

from textmi.presentation import results as text
from textmi.presentation.methods import methods
from textmi.presentation.report import charts
from textmi.presentation.templates import TEMPLATES
from textmi.workflows.report import Contents

SHOWN_WORDS = 120
SHOWN_WORD_CHARACTERS = 80
SHOWN_SOURCE_CHARACTERS = 800
FULL_SHADE_BITS = 12.0


def render(contents: Contents) -> str:
    estimates, scores = contents.estimates, contents.scores
    return TEMPLATES.get_template("report/page.html").render(
        contents=contents,
        real=estimates["real"],
        sanity=contents.checked,
        names=text.entropy_names(estimates["real"].given),
        methods=methods(estimates["real"], contents.model_name, contents.training),
        learning_curve=contents.checked
        and contents.checked.curve
        and charts.learning_curve(contents.checked.curve),
        text=text,
        shade=_shade,
        shown_words=SHOWN_WORDS,
        word_characters=SHOWN_WORD_CHARACTERS,
        source_characters=SHOWN_SOURCE_CHARACTERS,
        full_shade_bits=FULL_SHADE_BITS,
        distribution=charts.distribution(scores.without_skips().pmi_bits, contents.mismatched_bits),
        by_length=charts.by_length(scores),
        by_position=charts.by_position(scores),
        training_curves=contents.history
        and charts.training_curves(contents.history, text.entropy_names(estimates["real"].given)),
    )


def _shade(bits: float) -> str:
    strength = min(1.0, abs(bits) / FULL_SHADE_BITS)
    return f"{charts.BLUE if bits > 0 else charts.ORANGE}{round(140 * strength):02x}"
