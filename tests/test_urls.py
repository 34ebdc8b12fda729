"""A URL reads the file that it names: on that host, in that archive, or from that server."""

import gzip
import io
import pickle
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import fsspec
import pandas as pd
import pytest
from fsspec.implementations.dirfs import DirFileSystem
from fsspec.implementations.local import LocalFileSystem
from support import corpus_of, read_pairs, write, write_tsv

from textmi import TextmiError

FIRST = [("Der Hund bellt.", "The dog barks."), ("Es regnet sehr.", "It rains a lot.")]
SECOND = [("Die Tür ist zu.", "The door is shut."), ("Wir gehen heim.", "We go home.")]


class Cluster(DirFileSystem):
    """As HDFS and FTP do, it takes its host from the URL, and leaves that out of its paths."""

    protocol, cachable = "cluster", False

    def __init__(self, host="usual"):
        super().__init__(Path(host).resolve().as_posix(), LocalFileSystem())

    @classmethod
    def _strip_protocol(cls, path):
        return path.partition("://")[2].partition("/")[2] if "://" in path else path

    @staticmethod
    def _get_kwargs_from_urls(url):
        return {"host": urlsplit(url).hostname or "usual"}


@pytest.fixture
def clusters():
    fsspec.register_implementation("cluster", Cluster, clobber=True)
    for host, pairs in (("usual", FIRST), ("other", SECOND)):
        Path(host, "d").mkdir(parents=True)
        write_tsv(f"{host}/d/2.tsv", pairs), write_tsv(f"{host}/d/10.tsv", pairs[::-1])


def test_a_glob_keeps_its_host(clusters):
    corpus = corpus_of("cluster://me:hunter2@other:8020/d/*.tsv")
    assert [row[:2] for row in pickle.loads(pickle.dumps(corpus))] == SECOND + SECOND[::-1]
    assert corpus.name == "cluster://other:8020/d/2.tsv and cluster://other:8020/d/10.tsv"
    assert read_pairs("simplecache::cluster://other/d/2*.tsv") == SECOND


def test_a_remote_name_that_looks_like_a_glob(clusters):
    write_tsv("other/d/[2].tsv", FIRST)
    assert read_pairs("cluster://other/d/[2].tsv") == FIRST


def test_a_store_that_fails_midway_is_named(clusters, monkeypatch):
    class Dropping(io.BytesIO):
        def read(self, size=-1):
            raise RuntimeError("the connection dropped")

    corpus = corpus_of("cluster://other/d/2.tsv")
    monkeypatch.setattr(Cluster, "open", lambda *_: Dropping())
    with pytest.raises(TextmiError, match=r"Cannot read cluster://other/d/2\.tsv .*dropped"):
        list(corpus)


def test_a_missing_package_is_not_blamed_on_the_url():
    fsspec.register_implementation("lacking", "no_such_package.Store", True, "Install it")
    with pytest.raises(TextmiError, match="Install the package"):
        read_pairs("lacking://bucket/p.tsv")


@pytest.mark.parametrize("archive", ["file://my pairs.zip", "my pairs.zip", None])
def test_files_in_an_archive(archive, cli, trained):
    with zipfile.ZipFile("my pairs.zip", "w") as packed:
        packed.write(write_tsv("a.tsv", FIRST)), packed.write(write_tsv("b.tsv", SECOND))
        packed.writestr("c.parquet", pd.DataFrame(FIRST, columns=["de", "en"]).to_parquet())
    write_tsv("a.tsv", SECOND)  # not the one in the archive
    archive = archive or Path("my pairs.zip").resolve().as_uri()
    assert read_pairs(f"zip://a.tsv::{archive}") == FIRST
    assert read_pairs(f"zip://c.parquet::{archive}") == FIRST
    assert read_pairs(f"zip://*.tsv::{archive}") == FIRST + SECOND
    score = "score", trained.path, f"zip://a.tsv::{archive}"
    assert cli(*score, "--pairs", "my pairs.zip", "--overwrite").refused("also an input")


@pytest.mark.parametrize("name", ["q[2].tsv", "q 2.tsv", "q%202.tsv", "qü#2?.tsv"])
def test_a_file_url_names_one_file(name):
    (folder := Path("my [old] pairs").resolve()).mkdir()
    write_tsv(folder / "q2.tsv", SECOND)
    path = write_tsv(folder / name, FIRST)
    for url in (path.as_uri(), f"file://{path}", path.as_uri().replace("//", "//localhost", 1)):
        assert read_pairs(url) == FIRST
    assert sorted(read_pairs(f"{folder.as_uri()}/*.tsv")) == sorted(FIRST + SECOND)
    assert sorted(read_pairs(folder.as_uri())) == sorted(FIRST + SECOND)
    path.unlink()
    with pytest.raises(TextmiError, match=r"does not exist|No file matches"):
        read_pairs(path.as_uri())


class WholeFiles(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class Ranges(WholeFiles):
    def do_GET(self):
        if "Range" not in self.headers:
            return super().do_GET()
        content = Path(self.translate_path(self.path)).read_bytes()
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {first}-{last}/{len(content)}")
        self.end_headers()
        return self.wfile.write(content[first : last + 1])


@pytest.mark.parametrize("handler", [WholeFiles, Ranges])
def test_a_web_server(handler, tmp_path):
    write("b.tsv.gz", gzip.compress(write_tsv("a.tsv", FIRST).read_bytes()))
    write_tsv("c.tsv", SECOND)
    pd.DataFrame(SECOND, columns=["de", "en"]).to_parquet("my pairs.parquet")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        site = f"http://127.0.0.1:{server.server_port}"
        try:
            assert read_pairs(f"{site}/b.tsv.gz?token=a*b") == FIRST
            assert read_pairs(f"{site}/my%20pairs.parquet") == SECOND
            assert read_pairs(f"{site}/*.tsv") == FIRST + SECOND
            assert corpus_of(f"{site}/a.tsv").is_stored == (handler is Ranges)
            with pytest.raises(TextmiError, match=r"Cannot read .*d\.tsv") as failure:
                read_pairs(f"{site}/d.tsv?token=hunter2")
            assert "hunter2" not in str(failure.value)
        finally:
            server.shutdown()
