import io
import shutil
import tarfile
import threading
import zipfile
import zlib
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from datasets import Dataset

from emotone.corpora import CORPORA, load_corpus, survey
from emotone.errors import EmotoneError
from tests.corpora.made import rows, wav_bytes


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if (body := self.server.files.get(self.path[1:])) is None:
            return self.send_error(404)
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if self.server.ranges else 0
        if start >= len(body):
            return self.send_error(416)
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body) - start))
        if self.server.tags:
            self.send_header("ETag", f'"{zlib.crc32(body)}"')
        self.end_headers()
        self.server.starts.append(start)
        self.wfile.write(body[start : self.server.cut])

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Makes a loopback server ShEMO's official source."""
    monkeypatch.setenv("EMOTONE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

        def offer(files, cut=None, ranges=True, tags=True):
            server.ranges, server.tags, server.starts = ranges, tags, []
            server.files, server.cut, server.asked = files, cut, []
            urls = [f"http://127.0.0.1:{server.server_port}/{name}" for name in files]
            monkeypatch.setitem(CORPORA, "shemo", replace(CORPORA["shemo"], downloads=urls))
            return server

        yield offer
        server.shutdown()


def zipped(*names):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in names:
            archive.writestr(name, wav_bytes(name))
    return buffer.getvalue()


def tarred(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def test_a_corpus_is_fetched_once(serve):
    server = serve({"female.zip?dl=1": zipped("F01A01.wav"), "male.zip": zipped("male/M01S01.wav")})
    for _ in range(2):
        assert rows(load_corpus("shemo")["train"], "label", "speaker") == [("angry", "F01"), ("sad", "M01")]
    assert server.asked == ["/female.zip?dl=1", "/male.zip"]


def test_archives_within_an_archive_are_unpacked(serve, monkeypatch):
    monkeypatch.delattr(tarfile.TarFile, "extractall")  # which is not safe before Python 3.11.4
    serve({"all.tar.gz": tarred({"raw/train.tar.gz": tarred({"clips/F01H01.wav": wav_bytes(0)})})})
    assert rows(load_corpus("shemo")["train"], "label") == [("happy",)]


@pytest.mark.parametrize(
    ("body", "cut", "cause"),
    [(None, None, "404"), (zipped("F01A01.wav"), 100, "closed after 100"), (b"<html>", None, "not a zip")],
    ids=["absent", "cut", "page"],
)
def test_a_failed_download_leaves_no_corpus_and_can_be_repeated(serve, tmp_path, body, cut, cause):
    serve(
        {"male.zip": zipped("M01S01.wav"), "female.zip": body} if cut is None else {"female.zip": body}, cut
    )
    with pytest.raises(EmotoneError, match=rf"{cause}.*sharif-emotional"):
        load_corpus("shemo")
    assert not list(tmp_path.rglob("*.wav"))
    serve({"female.zip": zipped("F01A01.wav")})
    assert len(load_corpus("shemo")["train"]) == 1
    assert not list(tmp_path.rglob("*.zip*"))


@pytest.mark.parametrize(
    ("server", "label", "starts"),
    [({}, "A", [900]), ({"ranges": False}, "A", [0]), ({"tags": False}, "A", [900, 0]), ({}, "S", [900, 0])],
    ids=["resumes", "no ranges", "no version", "changed"],
)
def test_a_cut_download_goes_on_only_if_the_rest_is_of_the_same_file(serve, server, label, starts):
    bodies = {code: zipped(f"F01{code}01.wav") for code in "AS"}
    serve({"female.zip": bodies["A"]}, 900, **server)
    with pytest.raises(EmotoneError, match=r"after 900 of .* kept"):
        load_corpus("shemo")
    second = serve({"female.zip": bodies[label]}, **server)
    assert rows(load_corpus("shemo")["train"], "id") == [(f"shemo/F01{label}01",)]
    assert second.starts == starts


def test_a_full_disk_while_unpacking_costs_no_download(serve, monkeypatch):
    server = serve({"female.zip": zipped("F01A01.wav")})
    usage = shutil.disk_usage(".")._replace(free=0)
    with monkeypatch.context() as patch, pytest.raises(EmotoneError, match="more than the disk has free"):
        patch.setattr(shutil, "disk_usage", lambda _: usage)
        load_corpus("shemo")
    assert len(load_corpus("shemo")["train"]) == 1 and server.asked == ["/female.zip"]


def test_a_damaged_archive_is_named_and_kept(serve, tmp_path):
    body = bytearray(tarred({"F01A01.wav": wav_bytes(0)}))
    body[-6] ^= 1  # in gzip's checksum
    serve({"all.tar.gz": body})
    with pytest.raises(EmotoneError, match=r"1-all\.tar\.gz cannot be unpacked \(CRC"):
        load_corpus("shemo")
    assert [file.read_bytes() for file in tmp_path.rglob("*.gz")] == [body]


def test_no_member_lands_outside_the_corpus_folder(serve, tmp_path):
    serve({"a.tar.gz": tarred({"../../F01A01.wav": wav_bytes(0)})})
    with pytest.raises(EmotoneError, match="outside the destination"):
        load_corpus("shemo")
    serve({"a.zip": zipped("../../F01A01.wav")})
    load_corpus("shemo")
    assert list(tmp_path.rglob("*.wav")) == [tmp_path / "cache/corpora/shemo/F01A01.wav"]


def test_resd_is_laid_out_from_its_hub_tables(tmp_path, monkeypatch):
    monkeypatch.setenv("EMOTONE_CACHE", str(tmp_path / "cache"))
    for split, name in (("train", "34_anger_fear_a_060"), ("test", "08_sadness_anger a_010")):
        row = {
            "path": f"dialogue/{name}.wav",
            "emotion": "anger",
            "speech": {"bytes": wav_bytes(name), "path": ""},
        }
        Dataset.from_list([row]).to_parquet(tmp_path / "hub" / "data" / f"{split}-00000-of-00001.parquet")
    monkeypatch.setitem(CORPORA, "resd", replace(CORPORA["resd"], hub_dataset=str(tmp_path / "hub")))
    table, _ = survey(load_corpus("resd")["train"])
    assert rows(table, "label", "speaker", "duration") == [("angry", "08", 0.05), ("angry", "34", 0.05)]


@pytest.mark.parametrize(
    ("name", "advice"), [("iemocap", "Apply for it at https://sail"), ("cremad", "Git LFS")]
)
def test_a_corpus_without_a_direct_link_says_where_to_get_it(name, advice):
    with pytest.raises(EmotoneError, match=f"{advice}.*--data"):
        load_corpus(name)
