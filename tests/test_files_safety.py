"""Nothing is lost or leaked, and no file or folder crashes a run."""

import io
import json
import os
import signal
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from ffdenoise.cli import main
from ffdenoise.cli.batch import run_plan
from ffdenoise.errors import InputError
from ffdenoise.files import FileBytes, atomic_write
from ffdenoise.folders import plan_jobs
from ffdenoise.images import find_images, read_header, read_image, read_picture, write_image
from ffdenoise.images.enlarging import enlarged

GRAY = np.random.default_rng(0).integers(0, 256, (24, 32), np.uint8)
MANIFEST = b"\0\0\0\x40jumb\0\0\0\x1ejumdc2pa\0\x11\0\x10"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    umask = os.umask(0o022)
    yield
    os.umask(umask)


def halve(picture):
    return [plane // 2 for plane in picture.planes], "halved"


def run(*inputs, output="out/", transform=halve, overwrite=False, quality=None, **options):
    plan = plan_jobs(inputs, output, recursive=True, **options)
    return run_plan(plan, transform, settings={"command": "denoise"}, overwrite=overwrite, quality=quality)


def jpeg_with(*segments, trailer=b""):
    Image.fromarray(GRAY).save(file := io.BytesIO(), "JPEG")
    added = b"".join(struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body for marker, body in segments)
    return file.getvalue()[:2] + added + file.getvalue()[2:] + trailer


@pytest.mark.parametrize(
    ("source", "replaced", "expected"),
    [(0o600, None, 0o600), (0o777, None, 0o644), (0o644, 0o640, 0o640), (0o400, 0o666, 0o400)],
)
def test_an_output_is_no_more_open_than_its_input_or_what_it_replaces(source, replaced, expected):
    for name, mode in (("a.png", source), ("out/a.png", replaced)):
        if mode:
            write_image(name, GRAY)
            Path(name).chmod(mode)
    assert run("a.png", overwrite=True) == 0
    assert Path("out/a.png").stat().st_mode & 0o777 == expected
    with atomic_write("b.png", source=Path("a.png")) as temporary:
        assert not temporary.stat().st_mode & 0o077 & ~source


def test_a_preview_is_as_private_as_its_photo(photo):
    write_image("a.png", photo)
    Path("a.png").chmod(0o600)
    assert main(["denoise", "a.png", "--preview", "--sigma", "5", "--model", "ffdnet"]) == 0
    assert Path("denoised/a-preview.png").stat().st_mode & 0o777 == 0o600


def test_another_group_gets_no_more_than_everyone():
    groups = {*os.getgroups(), *[12345] * (os.geteuid() == 0)} - {os.getegid()}
    if not groups:
        pytest.skip("this user has one group")
    write_image("a.png", GRAY)
    os.chown("a.png", -1, groups.pop())
    Path("a.png").chmod(0o640)
    run("a.png")
    assert Path("out/a.png").stat().st_mode & 0o777 == 0o600


def test_both_descriptions_stay_and_follow_the_size():
    tifffile.imwrite("a.tif", GRAY, description="exposure 20 ms")
    run("a.tif")
    with tifffile.TiffFile("out/a.tif") as file:
        assert [tag.value for tag in file.pages[0].tags.getall(270)] == ["exposure 20 ms", '{"shape": [24, 32]}']
    assert b"[48, 64]" in enlarged(read_picture("a.tif"), 2).native.pages[0].tags[270].repeats[0].value


@pytest.mark.parametrize("known_as", ["a.ome.tif", "earlier.ome.tif"])
def test_a_renamed_ome_file_names_itself_and_not_its_neighbours(known_as):
    xml = (
        '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:1"><Image ID="Image:0">'
        '<Pixels DimensionOrder="XYCZT" Type="uint8" SizeX="32" SizeY="24" SizeC="1" SizeZ="1" SizeT="2">'
        f'<TiffData IFD="0" PlaneCount="1"><UUID FileName="{known_as}">urn:uuid:1</UUID></TiffData>'
        '<TiffData FirstT="1" PlaneCount="1"><UUID FileName="next.ome.tif">urn:uuid:2</UUID></TiffData>'
        "</Pixels></Image></OME>"
    )
    tifffile.imwrite("a.ome.tif", GRAY, description=xml, metadata=None)
    assert run("a.ome.tif", output="R&D.ome.tif") == 0
    assert tifffile.tiffcomment("R&D.ome.tif") == xml.replace(known_as, "R&amp;D.ome.tif")


def test_manifests_and_statistics_are_dropped_with_a_line(caplog):
    xmp = b'http://ns.adobe.com/xap/1.0/\0<a dcterms:provenance="self#jumbf" dc:title="Heron"/>'
    parts = (0xEB, b"JP\0\1\0\0\0\1" + MANIFEST), (0xEB, b"JP\0\1\0\0\0\2rest"), (0xEB, b"JP\0\2other"), (0xE1, xmp)
    Path("a.jpg").write_bytes(jpeg_with(*parts))
    (info := PngInfo()).add(b"caBX", MANIFEST)
    Image.fromarray(GRAY).save("a.png", pnginfo=info)
    gdal = '<GDALMetadata><Item name="STATISTICS_STDDEV" sample="0">7</Item><Item name="UNIT">m</Item></GDALMetadata>'
    tifffile.imwrite("a.tif", GRAY, extratags=[(52545, 7, None, MANIFEST, True), (42112, "s", 0, gdal, True)])
    assert run("a.jpg", "a.png", "a.tif") == 0
    assert (caplog.text.count("C2PA"), caplog.text.count("GDAL statistics")) == (3, 1)
    written = b"".join(path.read_bytes() for path in Path("out").glob("a.*"))
    assert not any(word in written for word in (b"c2pa", b"\2rest", b"provenance", b"STATISTICS"))
    assert all(word in written for word in (b"\2other", b"Heron", b'"UNIT">m'))


def test_a_change_of_format_names_all_that_it_drops(caplog):
    Path("a.jpg").write_bytes(jpeg_with((0xED, b"Photoshop 3.0\0"), (0xFE, b"dawn"), trailer=b"video"))
    (info := PngInfo()).add(b"cICP", bytes([9, 16, 0, 1]))
    info.add_text("Author", "Ada")
    Image.fromarray(GRAY).save("b.png", pnginfo=info, dpi=(300, 300))
    tifffile.imwrite("c.tif", GRAY, extratags=[(33723, 7, None, b"\x1c\2\0\0", True), (42113, "s", 0, "0", True)])
    expected = {"a.jpg": "IPTC comment video", "b.png": "cICP text resolution", "c.tif": "IPTC GDAL_NODATA"}
    for name, words in expected.items():
        caplog.clear()
        assert run(name) == 0
        assert not caplog.messages
        assert run(name, suffix=".webp") == 0
        (line,) = caplog.messages
        assert all(word in line for word in words.split())


def test_a_maker_note_still_finds_its_preview():
    def photo(offset):
        exif = Image.Exif()
        exif[34665] = {37500: b"OLYMP\0\1\0" + struct.pack(">HHHII", 1, 0x88, 4, 1, offset)}
        return jpeg_with((0xE1, exif.tobytes()))

    preview = jpeg_with()
    Path("a.jpg").write_bytes(photo(len(photo(0)) - 12) + preview)
    run("a.jpg")
    result = Path("out/a.jpg").read_bytes()
    assert len(result) != Path("a.jpg").stat().st_size
    assert result[12 + int.from_bytes(Image.open("out/a.jpg").getexif().get_ifd(34665)[37500][-4:]) :] == preview


def test_format_and_quality_for_a_whole_run():
    write_image("in/a.png", GRAY)
    write_image("in/b.JPEG", GRAY)
    Path("in/c.jpg").write_bytes(Path("in/a.png").read_bytes())
    words = ["denoise", "in", "--strength", "0", "--sigma", "5", "--format", "jpg", "--quality"]
    assert main([*words, "50"]) == main([*words, "50"]) == 0
    assert main([*words, "60"]) == 1
    results = {path.name: Image.open(path) for path in Path("denoised").glob("[!.]*")}
    assert results.keys() == {"a.jpg", "b.JPEG", "c.jpg"}
    assert all(image.quantization[0][0] == 16 for image in results.values())
    with pytest.raises(InputError, match="different formats"):
        run("in/a.png", output="b.tif", suffix=".jpg")


def test_the_record_of_a_plain_run_has_no_new_settings():
    write_image("a.png", GRAY)
    run("a.png")
    assert json.loads(Path("out/.ffdenoise-0.jsonl").read_text())["settings"] == {"command": "denoise"}


def test_pictures_that_cannot_be_read_are_each_named(capsys):
    write_image("in/a.png", GRAY)
    names = [f"{number}.NEF" for number in range(5)] + ["b.gif"]
    for name in names:
        tifffile.imwrite(f"in/{name}", GRAY)
    assert run("in") == 0
    errors = capsys.readouterr().err
    assert all(name in errors for name in names)
    with pytest.raises(InputError, match="raw file"):
        read_image("in/0.NEF")


def test_an_output_folder_that_cannot_be_written_is_refused_before_any_work():
    write_image("a.png", GRAY)
    with pytest.raises(InputError, match=r"cannot write to a\.png/out"):
        plan_jobs(["a.png"], "a.png/out")


def test_a_file_that_shrinks_is_an_error():
    write_image("a.tif", GRAY)
    with Path("a.tif").open("rb") as file:
        data = FileBytes(file)
        os.truncate("a.tif", 10)
        with pytest.raises(InputError, match="shrank"):
            data[:]
    write_image("a.png", GRAY)

    def cut(picture):
        os.truncate("a.png", 10)
        return picture.planes, ""

    assert run("a.png", transform=cut) == 1
    assert not Path("out/a.png").exists()


@pytest.mark.parametrize(
    "claims",
    [{256: 30000, 257: 30000, 258: 64}, {322: 2**17, 323: 2**17}, {256: 20000, 257: 20000}, {277: 60000, 256: 9000}],
)
def test_decoded_bytes_are_limited_before_they_are_allocated(claims):
    with tifffile.TiffWriter("a.tif") as file:
        file.write(np.zeros((64, 64), "u1"), metadata=None)
        file.write(GRAY, tile=(16, 16), compression="zlib", metadata=None)
    with tifffile.TiffFile("a.tif", mode="r+b") as file:
        for tag, value in claims.items():
            file.pages[1].tags[tag].overwrite(value)
    with pytest.raises(InputError, match="the limit is"):
        read_header("a.tif")


def test_tags_that_share_their_bytes_are_limited():
    rows = b"".join(struct.pack("<HHII", 50000 + number, 7, 12000, 0) for number in range(1000))
    Path("a.tif").write_bytes(b"II*\0\x08\0\0\0" + struct.pack("<H", 1000) + rows + bytes(4))
    with pytest.raises(InputError, match="limit"):
        read_header("a.tif")


def test_a_valid_file_past_its_decoders_limit_is_not_called_damaged(monkeypatch):
    Image.new("L", (1_000_001, 1)).save("a.png")
    with pytest.raises(InputError, match="the limit for PNG is 1,000,000"):
        read_image("a.png")
    write_image("a.webp", GRAY)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert np.array_equal(read_image("a.webp")[..., 0], GRAY)
    assert Image.MAX_IMAGE_PIXELS == 10


def test_a_png_with_a_very_long_chunk_is_read():
    (info := PngInfo()).add(b"zTXt", b"Notes\0\0" + zlib.compress(bytes(9_000_000), 0))
    Image.fromarray(GRAY).save("a.png", pnginfo=info)
    assert np.array_equal(read_image("a.png")[..., 0], GRAY)


def test_webp_animations_that_are_damaged_or_mostly_canvas():
    first, second = Image.fromarray(GRAY), Image.fromarray(255 - GRAY)
    first.save("a.webp", save_all=True, append_images=[second])
    whole = Path("a.webp").read_bytes()
    for contents, cause in (
        (whole.replace(b"VP8 ", b"TP8 ", 1), "1 of its 2 frames"),
        (whole[:29] + b"\x40" + whole[30:], "the limit"),
    ):
        Path("a.webp").write_bytes(contents)
        with pytest.raises(InputError, match=cause):
            read_picture("a.webp")


def test_links_neither_stop_a_folder_nor_multiply_it(capsys):
    for name in "abcd":
        write_image(f"in/{name}/{name}.png", GRAY)
        for other in "abcd":
            Path(f"in/{name}/to_{other}").symlink_to(f"../{other}")
    write_image("far/e.png", GRAY)
    for link, target in {"loop": "loop", "loop.png": "loop.png", "up": "..", "x": "../far", "y": "../far"}.items():
        Path("in", link).symlink_to(target)
    assert run("in") == 1
    assert len(capsys.readouterr().err.splitlines()) == 1
    results = {path.relative_to("out").as_posix() for path in Path("out").rglob("*.png")}
    assert results == {"a/a.png", "b/b.png", "c/c.png", "d/d.png", "x/e.png"}
    assert len(plan_jobs(["in/a", "in/b", "in/loop"], recursive=True).jobs) == 2 + 2 * 2 + 1


def test_a_deep_tree_costs_a_few_system_calls_a_folder(monkeypatch):
    write_image("a.png", GRAY)
    folder, calls, lstat = Path("in"), [], os.lstat
    for _ in range(200):
        (folder := folder / "d").mkdir(parents=True)
        (folder / "a.png").touch()
    monkeypatch.setattr(os, "lstat", lambda *words, **options: calls.append(1) or lstat(*words, **options))
    assert len(plan_jobs(["in"], recursive=True).jobs) == 200
    assert len(calls) < 3 * 200


def test_a_pipe_is_never_opened():
    write_image("in/a.png", GRAY)
    Path("out").mkdir()
    for name in ("in/pipe.png", "out/a.png", "out/.ffdenoise-7.jsonl"):
        os.mkfifo(name)
    assert find_images("in") == ([Path("in/a.png")], [Path("in/pipe.png")])
    assert run("in/pipe.png") == run("in/a.png") == 1


def test_what_a_killed_run_left_is_removed_but_not_what_a_live_one_holds():
    write_image("a.png", GRAY)
    code = "import os; from ffdenoise.files import *\nwith atomic_write('out/b.png'): os.kill(os.getpid(), 9)"
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    with atomic_write("out/c.png") as live:
        assert subprocess.run([sys.executable, "-c", code], env=environment).returncode == -signal.SIGKILL
        assert len(list(Path("out").glob(".*.partial"))) == 2
        run("a.png")
        assert list(Path("out").glob(".*.partial")) == [live]


def test_control_characters_in_names_are_shown_and_not_obeyed(capsys):
    write_image("in/a\x1b[2J\n.png", GRAY)
    for name in ("b\x1b]0;x\x07.png", "c\x9b.txt", "d\r.gif"):
        Path("in", name).write_text("no image")
    run("in")
    main(["denoise", "absent\x1b/", "-o", "b\x1b.xyz"])
    text = "".join(capsys.readouterr())
    assert r"a\x1b[2J\n.png" in text
    assert text.replace("\n", "").isprintable()
