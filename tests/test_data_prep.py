"""The preparation scripts, on made-up archives and a server on loopback."""

import gzip
import io
import sys
import tarfile
import threading
from dataclasses import replace
from datetime import date
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import gigaword
import iwslt14
import pytest
import reuters
import who_did_what
from pairing import Article, Collection, related_pairs
from prepared import run_script
from support import generated_pairs, read_jsonl, write


@pytest.fixture
def script(monkeypatch, capsys):
    def run(module, *arguments):
        monkeypatch.setattr(sys, "argv", ["script", *map(str, arguments), "--out", "out"])
        status = 0
        try:
            run_script(module.main)
        except SystemExit as stop:
            status = stop.code
        return status, "".join(capsys.readouterr())

    return run


def packed(files):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(f"folder/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return out.getvalue()


def talks():
    lines = [("<url>u</url>",) * 2, ("<keywords>k</keywords>",) * 2, ("<talkid>7</talkid>",) * 2]
    lines += [("<title>Ein Titel</title>", "<title>A Title</title>")]
    lines += [("<description>A & B.</description>", "<description>It's Dr.</description>")]
    lines += [("a b", "a b c"), ("a b", "a b c d"), ("", "a"), ("a " * 176,) * 2, ("a " * 175,) * 2]
    lines += [("<talkid>8</talkid>",) * 2, *((f"Satz {n}", f"Line {n}") for n in range(5, 51))]
    files = {}
    for side, language in enumerate(["de", "en"]):
        files[f"train.tags.de-en.{language}"] = "".join(f"{pair[side]}\n" for pair in lines)
        for name in iwslt14.TEST_SETS:
            segment = f'<doc docid="3" genre="x">\n<seg id="1"> {name[-7:]} it’s </seg>\n'
            files[f"IWSLT14.{name}.de-en.{language}.xml"] = segment
    return packed({name: text.encode() for name, text in files.items()})


def test_iwslt14s_filter_and_split(script):
    status, said = script(iwslt14, "--archive", write("de-en.tgz", talks()))
    assert status == 0
    assert "official checksum" in said
    assert "160,239" in said
    train, valid, test = (read_jsonl(f"out/{name}.jsonl") for name in ("train", "valid", "test"))
    assert train[0] == {"source": "ein titel", "target": "a title", "group": "TED-7"}
    assert (train[1]["source"], train[1]["target"]) == ("a &amp; b .", "it &apos;s dr .")
    assert [len(pair["target"].split()) for pair in train[2:5]] == [3, 175, 2]
    assert [(pair["target"], pair["group"]) for pair in valid] == [
        ("line 23", "TED-8"),
        ("line 46", "TED-8"),
    ]
    assert len(train) == 48
    years = ["dev2010", "dev2012", "tst2010", "tst2011", "tst2012"]
    assert [pair["target"] for pair in test] == [f"{year} it &apos;s" for year in years]


def test_iwslt14s_test_set_is_the_standard_one(script, shared_data):
    script(iwslt14, "--archive", shared_data / "iwslt14-raw")
    test = read_jsonl("out/test.jsonl")
    assert len(test) == 6750
    for side, language in (("source", "de"), ("target", "en")):
        standard = gzip.decompress((shared_data / f"iwslt14/test.{language}.gz").read_bytes())
        assert "".join(f"{pair[side]}\n" for pair in test) == standard.decode()


@pytest.fixture
def mirror(monkeypatch):
    archive = talks()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(
        iwslt14, "ARCHIVE", replace(iwslt14.ARCHIVE, checksum=iwslt14.git_hash(archive))
    )

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(404 if self.path == "/gone" else 200)
            self.send_header("Content-Length", str(len(archive)))
            self.end_headers()
            self.wfile.write(
                {"/cut": archive[:99], "/other": archive[::-1]}.get(self.path, archive)
            )

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_downloads(script, mirror):
    for path, cause in [("gone", "404"), ("cut", "IncompleteRead"), ("other", "wrong checksum")]:
        status, said = script(iwslt14, "--url", f"{mirror}/{path}")
        assert (status, said.count("\n"), Path("out").exists()) == (2, 1, False)
        assert cause in said
    status, said = script(iwslt14, "--url", f"{mirror}/whole")
    assert (status, len(read_jsonl("out/train.jsonl"))) == (0, 48)
    assert "checksum" not in said


@pytest.mark.parametrize("module", [iwslt14, reuters])
@pytest.mark.parametrize(
    "content", [None, b"<html>", talks()[:200], packed({"other": b"x"})], ids=range(4)
)
def test_a_missing_cut_or_wrong_archive_gets_one_message(script, module, content):
    if content:
        write("a.tgz", content)
    status, said = script(module, "--archive", "a.tgz")
    assert (status, said.count("\n"), Path("out").exists()) == (2, 1, False)


def document(name, body, kind="story"):
    head = "<HEADLINE>\nNot this\n</HEADLINE>\n<DATELINE>\nNOR THIS\n</DATELINE>\n"
    return f'<DOC id="{name}" type="{kind}" >\n{head}<TEXT>\n{body}\n</TEXT>\n</DOC>\n'


def apw(number):
    return f"APW_ENG_20030305.{number:04}"


def nyt(number):
    return f"NYT_ENG_20030401.{number:04}"


@pytest.fixture
def licensed():
    """Items 0 to 29 are ordinary, and the rest are awkward."""
    pairs = generated_pairs(30)
    contexts = [document(apw(n), f"<P>\n{pair[0]}\n</P>") for n, pair in enumerate(pairs)]
    contexts += [document(apw(30), "<P>\nAT&AMP;T and\nR&notes met.\n</P>\n<P>\nCafé.\n</P>")]
    contexts += [document(apw(30), "a duplicate"), document(apw(31), "word " * 401, "other")]
    questions = [document(nyt(n), pair[1], "advis") for n, pair in enumerate(pairs)]
    for folder in (
        "discs/two/data/apw_eng",
        "giga/one/data/nyt_eng",
        "wdw/keys/Strict",
        "wdw/a/Strict",
    ):
        Path(folder).mkdir(parents=True)
    Path("giga/two").symlink_to("../discs/two")
    stray_bytes = "".join(contexts).encode("latin-1")
    write("giga/two/data/apw_eng/apw_eng_200303.gz", gzip.compress(stray_bytes))
    write("giga/one/data/nyt_eng/nyt_eng_200304", "".join(questions))

    def items(numbers, context_tag="contextart"):
        return "".join(
            f'<mc>\n <question id="{nyt(n % 30)}">\n <leftcontext> a&nbsp;b & </leftcontext>'
            f'</question>\n <{context_tag} id="{apw(n)}"> text </{context_tag}>\n</mc>\n'
            for n in numbers
        )

    write("wdw/a/Strict/train.xml", items([*range(20), 30, 31, 32]))
    write("wdw/a/Strict/val.xml", items(range(20, 25)))
    write("wdw/keys/Strict/test_key.xml", items(range(25, 30), "contextArt"))
    return ("--wdw", "wdw", "--gigaword", "giga")


def test_who_did_what(script, licensed, cli, monkeypatch):
    opened, plain = [], gigaword._documents
    monkeypatch.setattr(gigaword, "_documents", lambda *a: opened.append(a[0].name) or plain(*a))
    _, said = script(who_did_what, *licensed)
    assert opened == ["apw_eng_200303.gz", "nyt_eng_200304"]
    assert "1 of 63 ids were not found" in said
    train = read_jsonl("out/train.jsonl")
    assert [(row["source"], row["target"]) for row in train[:20]] == generated_pairs(30)[:20]
    assert [row["source"] for row in train[20:]] == ["AT & T and R & notes met . Caf \ufffd ."]
    assert cli("train", "out", "--config", "tiny", "--json").json["pairs"] == 5
    script(who_did_what, *licensed, "--long", "cut")
    assert read_jsonl("out/train.jsonl")[-1]["source"].split() == ["word"] * 400


def test_who_did_what_with_a_folder_missing_or_damaged(script, licensed):
    assert "Check --wdw" in script(who_did_what, "--wdw", "no", "--gigaword", "giga")[1]
    assert "Check --gigaword" in script(who_did_what, "--wdw", "wdw", "--gigaword", "no")[1]
    path = Path("giga/two/data/apw_eng/apw_eng_200303.gz")
    path.write_bytes(path.read_bytes()[:200])
    assert "Copy it again" in script(who_did_what, *licensed)[1]
    assert not Path("out").exists()


def test_pairing_takes_the_story_and_not_its_copy_its_twin_or_old_news():
    lead = "{} said it will buy the tin mine at {} for ninety million dollars in cash."
    story = "Zorblat would control Quarn and its cash, so the tin mine sale may face a study."
    texts = {
        "query": (20, lead.format("Zorblat", "Quarn")),
        "copy": (20, "Corrected. " + lead.format("Zorblat", "Quarn")),
        "twin": (20, "Yesterday Plimco agreed to buy a tin mine at Vesk for ninety million, cash."),
        "story": (21, story),
        "old": (1, story + " They said it will buy for ninety million dollars."),
    }
    articles = [Article(name, date(1987, 3, day), text) for name, (day, text) in texts.items()]
    others = [Article("", date(1987, 3, 1), "it said the price will rise for a day")] * 30
    found = {q.id: hit.id for hit, q in related_pairs(articles, Collection(articles + others))}
    assert found == {"query": "story", "story": "query"}


def test_reuters_records():
    def record(number, body):
        day = "<DATE> 3-JUN-1987 605:12:19.12</DATE>"
        return f'<REUTERS NEWID="{number}">{day}<BODY>{body}\n Reuter\n&#3;</BODY></REUTERS>'

    bodies = ["Café &lt;CF> rose\n    today.", "Café &lt;CF> rose today.", "Shr 5 cts vs 4 cts"]
    text = "".join(record(*item) for item in enumerate(bodies)) + '<REUTERS NEWID="9"></REUTERS>'
    articles = list(reuters.read_articles({"reut2-000.sgm": text.encode("latin-1")}))
    assert articles == [Article("0", date(1987, 6, 3), "Café <CF> rose today.")]


def test_reuters_gives_enough_pairs_with_no_article_in_two_splits(script, shared_data):
    archive = shared_data / "reuters21578/reuters21578.tar.gz"
    script(reuters, "--archive", archive, "--larger-test", "--unpaired=500")
    splits = [read_jsonl(f"out/{name}.jsonl") for name in ("train", "valid", "test")]
    texts = [{row[side] for row in rows for side in ("source", "target")} for rows in splits]
    assert sum(map(len, splits)) >= 3000 and len(splits[2]) >= 400
    assert sum(map(len, texts)) == len(set.union(*texts))
    unpaired = set(Path("out/unpaired.txt").read_text(encoding="utf-8").splitlines())
    assert len(unpaired - texts[1] - texts[2] - {row["target"] for row in splits[0]}) == 500
