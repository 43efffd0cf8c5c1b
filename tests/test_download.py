import hashlib
import io
import threading
import time
import zipfile
from dataclasses import replace
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import unquote

import pytest

from ffdenoise.cli import main
from ffdenoise.data import catalog, download
from ffdenoise.data.catalog import ENTRIES, Entry, File, select

FOLDER = Path("datasets/val/Set5")


def pinned(name, data, source=None, member=""):
    return File(name=name, source=source or name, member=member, sha256=hashlib.sha256(data).hexdigest())


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(self.path)
        self.server.asked.append(path)
        self.server.times.append(time.monotonic())
        if self.server.delays:
            self.send_response(429)
            self.send_header("Retry-After", self.server.delays.pop(0))
            self.end_headers()
            return
        if path not in self.server.pages:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(self.server.pages[path]) + self.server.withheld))
        self.end_headers()
        self.wfile.write(self.server.pages[path])

    def log_message(self, *arguments):
        """Keep the server's lines out of the command's captured output."""


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A loopback server at which every entry points, and whose `files` every entry has."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.address, server.asked, server.withheld = f"http://127.0.0.1:{server.server_port}", [], 0
        server.times, server.delays = [], []
        server.pages = {"/plot (1).png": b"first", "/far/b_real.png": b"second"}
        server.files = [pinned("plot (1).png", b"first"), pinned("noisy/b.png", b"second", "far/b_real.png")]
        monkeypatch.setattr(catalog, "ENTRIES", [replace(entry, address=server.address) for entry in ENTRIES])
        monkeypatch.setattr(Entry, "files", property(lambda entry: server.files))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.chdir(tmp_path)
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()


def contents(folder=FOLDER):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_it_fetches_renames_credits_and_does_not_fetch_twice(server, capsys):
    assert main(["download", "set5"]) == main(["download", "Set5"]) == 0
    assert contents() == {"plot (1).png": b"first", "noisy/b.png": b"second"}
    assert len(server.asked) == 2
    output = capsys.readouterr().out
    assert all(words in output for words in ("Bevilacqua", "terms:", "2 fetched", "2 already there"))


@pytest.mark.parametrize(("page", "cause"), [({"/plot (1).png": b"wrong"}, "SHA-256"), ({}, "404")])
def test_a_wrong_or_missing_file_is_named_and_the_rest_arrive(server, page, cause, capsys):
    server.pages = {"/far/b_real.png": b"second"} | page
    assert main(["download", "Set5"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "plot" in line
    assert cause in line
    assert contents() == {"noisy/b.png": b"second"}


def test_a_broken_transfer_leaves_nothing_even_without_a_checksum(server, capsys):
    server.files, server.withheld = [File(name="net.pth", source="plot (1).png")], 10
    assert main(["download", "scunet"]) == 1
    output, errors = capsys.readouterr()
    assert "not verified" in output
    assert errors.startswith("error: cannot fetch")
    assert contents(Path("models")) == {}


def test_a_server_that_is_down_is_one_line(server, capsys):
    server.shutdown()
    server.server_close()
    assert main(["download", "Set5"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "refused" in line


def test_a_changed_file_is_replaced_only_on_request(server, capsys):
    FOLDER.mkdir(parents=True)
    (FOLDER / "plot (1).png").write_bytes(b"mine")
    assert main(["download", "Set5"]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert contents()["plot (1).png"] == b"mine"
    assert main(["download", "Set5", "--overwrite"]) == 0
    assert contents()["plot (1).png"] == b"first"


def test_a_checkpoint_is_taken_out_of_its_archive(server, capsys):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("code/net.pth", b"weights")
    server.pages["/code.zip"] = data.getvalue()
    server.files = [pinned(name, b"weights", "code.zip", f"code/{name}") for name in ("net.pth", "absent.pth")]
    assert main(["download", "ipol-ffdnet", "--root", "elsewhere"]) == 1
    assert "code/absent.pth" in capsys.readouterr().err
    assert contents(Path("elsewhere")) == {"models/net.pth": b"weights"}
    assert server.asked == ["/code.zip"]


def test_a_set_that_fills_its_repository_is_one_request(server, monkeypatch):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("set-abc/train/plot (1).png", b"first")
        archive.writestr("set-abc/train/far/b_real.png", b"second")
    server.pages = {"/zips/ada/set/zip/abc": data.getvalue(), "/ada/set/abc/train/far/b_real.png": b"second"}
    monkeypatch.setattr(download, "RAW_FILES", server.address)
    monkeypatch.setattr(download, "ARCHIVES", f"{server.address}/zips")
    entry = replace(*select(["Set5"]), address=f"{server.address}/ada/set/abc/train", fills_repository=True)
    assert [outcome.status for outcome in download.download(entry, Path())] == ["fetched"] * 2
    (FOLDER / "noisy/b.png").unlink()
    assert [outcome.status for outcome in download.download(entry, Path())] == ["present", "fetched"]
    assert server.asked == list(server.pages)


def test_it_waits_as_long_as_the_server_asks(server):
    server.files, server.delays = server.files[:1], ["1"]
    assert main(["download", "Set5"]) == 0
    assert server.times[1] - server.times[0] >= 1
    assert contents() == {"plot (1).png": b"first"}


@pytest.mark.parametrize(
    "delay", ["0", "3600", formatdate(time.time() + 86400, usegmt=True)], ids=["0", "hour", "date"]
)
def test_a_server_that_keeps_refusing_stops_every_entry_with_one_line(server, delay, capsys):
    server.files, server.delays = [pinned(f"{number}.png", b"") for number in range(100)], [delay] * 1000
    assert main(["download", "Set5", "Set12"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "429" in line
    assert len(server.asked) <= download.CONNECTIONS * (download.TRIES if delay == "0" else 1)


def test_a_mirror_is_a_copy_of_the_folders(server):
    server.pages = {"/copy/datasets/val/Set5/plot (1).png": b"first", "/copy/datasets/val/Set5/noisy/b.png": b"second"}
    assert main(["download", "Set5", "--mirror", f"{server.address}/copy/"]) == 0
    assert len(contents()) == 2


@pytest.mark.parametrize(("words", "cause"), [(["Set5", "Set6"], "'Set6'"), (["Set5", "--mirror", "here"], "--mirror")])
def test_a_mistake_is_refused_before_any_request(server, words, cause, capsys):
    assert main(["download", *words]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not server.asked


def test_with_no_name_it_only_lists(server, capsys):
    assert main(["download"]) == 0
    output = capsys.readouterr().out
    assert all(entry.name in output and entry.credit in output and entry.terms in output for entry in ENTRIES)
    assert not server.asked


def test_uses_select_their_entries_once():
    assert [entry.name for entry in select(["set5", "val"])] == ["Set5", "Set12"]
    assert select(["all"]) == list(ENTRIES)


def test_only_clean_images_go_where_training_looks_and_no_test_image_does():
    digests = {use: set() for use in catalog.USES}
    paths = []
    for entry in ENTRIES:
        files = entry.files
        noisy, clean = ({file.name[6:] for file in files if file.name[:6] == half} for half in ("noisy/", "clean/"))
        assert files
        assert noisy == clean
        assert bool(noisy) == entry.paired
        assert not (noisy and entry.folder.parts[1] in ("train", "val"))
        assert entry.use == "checkpoints" or all(len(file.sha256) == 64 for file in files)
        digests[entry.use] |= {file.sha256 for file in files}
        paths += [entry.folder / file.name for file in files]
    assert len(paths) == len(set(paths))
    assert not digests["train"] & (digests["val"] | digests["test"])


def test_checksums_are_those_of_the_reference_copies(shared):
    # Real5 has no clean images, so nothing here can score it.
    for folder in set((shared / "datasets").iterdir()) - {shared / "datasets/Real5"}:
        (entry,) = select([folder.name])
        assert {file.name: file.sha256 for file in entry.files} == {
            name: hashlib.sha256(data).hexdigest() for name, data in contents(folder).items()
        }
    known = {hashlib.sha256(data).hexdigest() for data in contents(shared / "weights").values()}
    assert {file.sha256 for entry in select(["checkpoints"]) for file in entry.files} - {None} <= known
