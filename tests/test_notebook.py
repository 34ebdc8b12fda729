"""The notebook in docs/, on a generated table."""

import ast
import json
from pathlib import Path

from support import ROOT, generated_pairs, write_tsv

CELLS = json.loads((ROOT / "docs" / "replies.ipynb").read_text(encoding="utf-8"))["cells"]


def run_cell(cell, names):
    """Returns the value of its last line, as a notebook would show it."""
    *statements, last = ast.parse("".join(cell["source"])).body
    exec(compile(ast.Module(statements, []), "cell", "exec"), names)
    return eval(compile(ast.Expression(last.value), "cell", "eval"), names)


def test_it_goes_from_a_table_to_an_estimate_a_control_a_plot_and_shaded_words(few_folds):
    follows = [(*pair, "yes") for pair in generated_pairs(140)]
    others = zip(generated_pairs(20, seed=1), generated_pairs(20, seed=2), strict=True)
    strays = [(source, target, "no") for (source, _), (_, target) in others]
    table = write_tsv("t.tsv", [("knowledge", "response", "begin_label"), *follows, *strays])
    parameters, *code = (cell for cell in CELLS if cell["cell_type"] == "code")
    names = {}
    exec("".join(parameters["source"]), names)
    names |= {"TABLE": table, "RECIPE": "counts"}
    _, run, checked, scores, plot, doubtful, shaded, _, page = (run_cell(c, names) for c in code)

    assert scores.by["yes"].mi_bits > 5 and scores.by["no"].mi_bits < 1
    assert f"{run.estimate.mi_bits:.2f} bits a pair" in run._repr_html_()
    assert abs(checked.shuffled.mi_bits) < 1
    assert plot._repr_png_().startswith(b"\x89PNG")
    assert list(doubtful["begin_label"]) == ["no"] * 3
    assert all(strays[row - len(follows)][0] in shaded._repr_html_() for row in doubtful.index)
    assert "<h2>By begin_label</h2>" in Path(page).read_text(encoding="utf-8")


def test_it_is_stored_without_outputs():
    """They would hold rows of a corpus that is not ours to pass on."""
    assert not any(cell.get("outputs") for cell in CELLS)
