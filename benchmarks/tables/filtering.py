"""Tables of what the filter removes, what that costs, and whether it pays."""

from collections.abc import Callable

from benchmarks.results import Results
from benchmarks.tables.markdown import number, rate, row_of, sourced, table

LANGUAGES = {"fi": "Finnish", "el": "Greek", "pl": "Polish"}
CLEAN = {
    "clean-mozilla": "Mozilla's interface strings, English and German",
    "clean-news-de": "NTREX news, English and German",
    "clean-news-zh": "NTREX, English and Chinese",
    "clean-news-hr-bs": "NTREX, Croatian and Bosnian",
    "clean-multi30k": "Multi30k's captions",
    "clean-iwslt14": "IWSLT14's talks",
    "clean-code-alpaca": "Code Alpaca's instructions",
    "clean-headlines": "Reuters' leads and headlines",
}
NOISY = {
    "russian-in-ukrainian": "30 Russian targets among Ukrainian",
    "same-topic": "150 targets from the sentence before, in one article",
    "code-alpaca": "403 misaligned answers to instructions",
}
CRAWLS, KNOWN = ("crawls", "crawls-no-encoder"), ("known-noise", "known-noise-no-encoder")
KEEPERS = {"textmi": "`filter`", "none": "None", "length and language": "Rules"}


def crawls(results: Results) -> str:
    rows = []
    for code, language in LANGUAGES.items():
        ours, cheap = (row_of(results, name, case=f"judged-{code}") for name in CRAWLS)
        peer = row_of(results, "crawls-bicleaner", case=f"bicleaner-{code}")
        areas = ours["score"], cheap["score"], peer["score"]
        shares = (f"{ours[key]:.1%}" for key in ("bad_removed", "valid_removed"))
        rows.append([language, *(number(area, 3) for area in areas), *shares])
    heading = "`filter`", "`--encoder none`", "Bicleaner"
    text = table(["Language", *heading, "Bad removed", "Valid removed"], rows)
    return sourced(text, *CRAWLS, "crawls-bicleaner")


def clean(results: Results) -> str:
    rows = []
    for case, name in CLEAN.items():
        both = [row_of(results, measurement, case=case) for measurement in KNOWN]
        shares = (f"{row['good_removed'] / row['rows']:.1%}" for row in both)
        rows.append([name, f"{both[0]['rows']:,}", *shares])
    return table(["Clean corpus", "Rows", "Removed", "With `--encoder none`"], rows)


def noise(results: Results) -> str:
    rows = []
    for case, name in NOISY.items():
        both = [row_of(results, measurement, case=case) for measurement in KNOWN]
        counts = (f"{row['bad_kept']}, and {row['good_removed']}" for row in both)
        rows.append([name, f"{both[0]['rows']:,}", *counts])
    heading = "Noise", "Rows", "Bad kept, and good removed", "With `--encoder none`"
    return sourced(table(heading, rows), *KNOWN)


def pays(results: Results) -> str:
    rows = (
        [
            KEEPERS.get(row["filter"], row["filter"]),
            *(f"{row[key]:,}" for key in ("good_kept", "bad_kept")),
            *(number(row[key], 1) for key in ("h_x_given_y_bits", "bleu")),
        ]
        for row in results["pays-multi30k"]["rows"]
    )
    heading = "Filter", "Good kept", "Bad kept", "H(X|Y)", "BLEU"
    return sourced(table(heading, rows), "pays-multi30k")


def cost(results: Results) -> str:
    rows = []
    for name, how in zip(CRAWLS, ("With LaBSE", "`--encoder none`"), strict=True):
        seconds = row_of(results, name, case="judged-fi")["processor_seconds"]
        rows_a_second = row_of(results, name, case="saved-rate")["rows_a_second"]
        core_hours = 1e8 / rows_a_second / 3600
        rows.append([how, number(seconds, 0), rate(rows_a_second), rate(core_hours)])
    heading = "Seconds to learn and judge", "Rows a second, once saved"
    return sourced(table(["", *heading, "Core-hours for 100 million"], rows), *CRAWLS)


FIGURES: dict[str, Callable[[Results], str]] = {
    "crawls": crawls,
    "clean": clean,
    "noise": noise,
    "pays": pays,
    "filter-cost": cost,
}
