"""Tables of what the recipes give on real text."""

from collections.abc import Callable

from benchmarks.results import Results
from benchmarks.tables.markdown import entropies, number, row_of, sourced, table, with_interval

TABLE_2 = {
    ("reuters", ""): ("Related articles", 120.34),
    ("reuters", "-shuffled"): ("Shuffled", -2.38),
    ("iwslt14", ""): ("Translations (IWSLT14)", 54.72),
    ("iwslt14", "-shuffled"): ("Shuffled", -2.64),
}
"""With the bits that McAllester and Stratos (2020) give."""
CORPORA, RECIPES = {"reuters": "Reuters", "iwslt14": "IWSLT14"}, ("lstm", "default")
LANGUAGES = {"fi": ("Finnish", "Yes"), "es": ("Spanish", "No")}
SCORES = {
    **{
        name: f"`{name}`"
        for name in (
            "pmi_bits",
            "pmi_bits_per_token",
            "explained_share",
            "h_x_given_y_bits",
            "unsupported_bits",
        )
    },
    "word overlap": "*Baseline:* share of the target's words that the source holds",
    "count of new words": "*Baseline:* count of the target's words that it lacks",
    "length ratio": "*Baseline:* ratio of the lengths",
    "shipped": "The translating model's own score; Bicleaner",
}


def table_2(results: Results) -> str:
    rows = []
    for (corpus, pairing), (name, published) in TABLE_2.items():
        ours = (row_of(results, f"{corpus}-{recipe}{pairing}")["mi_bits"] for recipe in RECIPES)
        rows.append([name, *map(number, (published, *ours))])
    return table(["Bits a pair", "The paper", "`--config lstm`, its model", "The default"], rows)


def published(results: Results) -> str:
    rows = []
    for corpus, name in CORPORA.items():
        for recipe in RECIPES:
            real, control = (row_of(results, f"{corpus}-{recipe}{x}") for x in ("", "-shuffled"))
            figures = *entropies(real), with_interval(real), with_interval(control)
            verdict, minutes = f"`{control['verdict']}`", number(real["core_minutes"], 0)
            rows.append([name, f"`{recipe}`", *figures, verdict, minutes])
    heading = "H(X)", "H(X|Y)", "Estimate (95% interval)", "Shuffled", "Verdict", "Minutes"
    text = table(["Corpus", "Recipe", *heading], rows, labels=2)
    return sourced(text, "reuters-default", "reuters-default-shuffled", and_so_on=True)


def captions(results: Results) -> str:
    rows = (
        [f"{r['size']:,}", f"`{r['recipe']}`", *entropies(r), with_interval(r)]
        for r in results["captions"]["rows"]
    )
    heading = "Pairs", "Recipe", "H(X)", "H(X|Y)", "Estimate (95% interval)"
    return sourced(table(heading, rows, labels=2), "captions")


def europarl(results: Results) -> str:
    rows = (
        [
            *LANGUAGES[row["source"]],
            *entropies(row),
            number(row["mi_bits"]),
            f"{row['share']:.0%}",
            f"{row['published_share']:.0%}",
        ]
        for row in results["europarl"]["rows"]
    )
    heading = "Source", "Tuned on", "H(X)", "H(X|Y)", "Estimate", "Share of H(X)", "Their share"
    return sourced(table(heading, rows, labels=2), "europarl")


def judgements(results: Results) -> str:
    rows = []
    for score, name in SCORES.items():
        row = row_of(results, "judgements", score=score)
        cases = "begin", "mlqe-pe", "misalignment"
        rows.append([name, *(number(row[case]) if case in row else "" for case in cases)])
    return sourced(table(["Score", "BEGIN", "MLQE-PE", "ParaCrawl"], rows), "judgements")


def prompted(results: Results) -> str:
    rows = ([row["source"], with_interval(row)] for row in results["prompted"]["rows"])
    return sourced(table(["The source is", "Bits a pair (95% interval)"], rows), "prompted")


FIGURES: dict[str, Callable[[Results], str]] = {
    "table-2": table_2,
    "published": published,
    "captions": captions,
    "europarl": europarl,
    "judgements": judgements,
    "prompted": prompted,
}
