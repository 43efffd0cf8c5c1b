"""What holds for every format: values, orientation, metadata, refusals and bad files."""

import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps

from ffdenoise import images
from ffdenoise.errors import InputError
from ffdenoise.images import read_image, read_noise_map, read_picture, write_image, write_picture

ICC = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:Description dc:title="Heron"/></x:xmpmeta>'
SUFFIXES = [".png", ".jpg", ".tif", ".webp", ".bmp", ".pnm", ".npy"]
WITH_METADATA = [".png", ".jpg", ".tif", ".webp"]


def noise(shape, dtype="u1", seed=0):
    return images.from_unit(np.random.default_rng(seed).random(shape), dtype)


def ramp():
    rows, columns = np.mgrid[:24, :40]
    return np.dstack([rows * 4 + 20, columns * 3 + 20, rows + columns + 60]).astype(np.uint8)


def halve(source, target):
    picture = read_picture(source)
    planes = [plane // 2 for plane in picture.planes]
    write_picture(picture, planes, target)
    return planes


def save_with_metadata(path, orientation):
    exif = Image.Exif()
    exif.update({271: "Maker", 274: orientation, 34665: {36867: "2020:01:02 03:04:05"}, 34853: {1: "N"}})
    if path.suffix == ".tif":
        exif[700] = XMP
    options = {"xmp": XMP, "quality": 98} if path.suffix in (".jpg", ".webp") else {}
    if path.suffix == ".png":
        from PIL.PngImagePlugin import PngInfo

        options["pnginfo"] = PngInfo()
        options["pnginfo"].add_itxt("XML:com.adobe.xmp", XMP.decode(), zip=True)
    Image.fromarray(ramp()).save(path, exif=exif.tobytes(), icc_profile=ICC, dpi=(300, 300), **options)


def displayed(path):
    with path.open("rb") as file, Image.open(file) as image:
        return np.asarray(ImageOps.exif_transpose(image).convert("RGB")).astype(int)


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2"])
def test_unit_scale_round_trips(dtype):
    values = np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1).astype(dtype)
    assert images.to_unit(values).dtype == np.float32
    assert np.array_equal(images.from_unit(images.to_unit(values), dtype), values)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i4", "u4", "i8", "u8"])
def test_cast_rounds_and_never_wraps(dtype):
    low, middle, high = images.cast(np.array([-1e30, 2.6, 1e30], np.float32), dtype)
    assert (low, middle) == (np.iinfo(dtype).min, 3)
    assert high == pytest.approx(np.iinfo(dtype).max, rel=1e-12)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_gray_is_opencvs(dtype):
    image = noise((50, 60, 3), dtype)
    gray = images.to_gray(image)
    assert np.array_equal(gray[..., 0], cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))
    almost = images.to_rgb(gray)
    assert images.is_gray(almost)
    almost[-1, -1, 2] ^= 1
    assert not images.is_gray(almost)


@pytest.mark.parametrize("suffix", sorted(set(SUFFIXES) - {".jpg"}))
def test_lossless_formats_return_any_array_that_they_accept(tmp_path, suffix):
    generator = np.random.default_rng(1)
    dtypes = {".png": ["u1", "u2"], ".pnm": ["u1", "u2"], ".webp": ["u1"], ".bmp": ["u1"]}
    path = tmp_path / "照片 é" / f"scan 1{suffix.upper()}"
    for dtype in dtypes.get(suffix, ["u1", "u2", "i2", "i4", "f2", "f4", "f8"]):
        for size in [(1, 1), (2, 3), tuple(generator.integers(5, 52, 2))]:
            for channels in (1, 3):
                array = noise((*size, channels), dtype, seed=generator.integers(99))
                write_image(path, array)
                back = read_image(path)
                assert back.dtype == array.dtype
                assert np.array_equal(back, images.to_rgb(array) if suffix == ".webp" else array)


@pytest.mark.parametrize("color", [(0, 0, 0), (255, 255, 255), (33, 25, 23)])
def test_jpeg_keeps_constants(tmp_path, color):
    write_image(tmp_path / "flat.jpg", np.full((37, 51, 3), color, np.uint8))
    assert np.abs(displayed(tmp_path / "flat.jpg") - color).max() <= 1


@pytest.mark.parametrize("suffix", [".png", ".tif", ".webp", ".bmp"])
def test_alpha_is_identical(tmp_path, suffix):
    samples = noise((9, 11, 4))
    Image.fromarray(samples).save(tmp_path / f"in{suffix}", lossless=True, exact=True)
    (plane,) = halve(tmp_path / f"in{suffix}", tmp_path / f"out{suffix}")
    result = np.asarray(Image.open(tmp_path / f"out{suffix}"))
    assert np.array_equal(result[..., 3], samples[..., 3])
    assert np.array_equal(result[..., :3], plane)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("source", WITH_METADATA)
def test_every_orientation_displays_as_it_did_in_every_format(tmp_path, source, orientation):
    path = tmp_path / f"in{source}"
    save_with_metadata(path, orientation)
    expected = displayed(path)
    assert np.abs(read_image(path) - expected).max() <= 1
    for suffix in sorted(set(SUFFIXES) - {".npy"}):
        halve(path, tmp_path / f"out{suffix}")
        assert np.abs(displayed(tmp_path / f"out{suffix}") - expected // 2).max() <= 5


@pytest.mark.parametrize("target", WITH_METADATA)
@pytest.mark.parametrize("source", WITH_METADATA)
def test_metadata_survives(tmp_path, source, target):
    save_with_metadata(tmp_path / f"in{source}", 6)
    halve(tmp_path / f"in{source}", tmp_path / f"out{target}")
    with Image.open(tmp_path / f"out{target}") as image:
        exif = image.getexif()
        assert (exif[271], exif[274]) == ("Maker", 6 if source == target else 1)
        assert exif.get_ifd(34665)[36867] == "2020:01:02 03:04:05"
        assert exif.get_ifd(34853)[1] == "N"
        assert (image.info["icc_profile"], image.info["xmp"]) == (ICC, XMP)
        if ".webp" not in (source, target):
            assert [float(value) for value in image.info["dpi"]] == pytest.approx([300, 300], abs=0.01)


def test_damaged_exif_does_not_stop_a_photo(tmp_path):
    Image.fromarray(ramp()).save(tmp_path / "in.jpg", exif=b"Exif\0\0II*\0\xff\xff\0\0")
    for name in ("out.jpg", "out.tif"):
        halve(tmp_path / "in.jpg", tmp_path / name)
        assert read_image(tmp_path / name).shape == ramp().shape


@pytest.mark.parametrize("suffix", [".jpg", ".webp"])
def test_unchanged_pixels_give_the_same_bytes(tmp_path, suffix):
    Image.fromarray(ramp()).save(tmp_path / f"in{suffix}", quality=50)
    picture = read_picture(tmp_path / f"in{suffix}")
    write_picture(picture, [plane.copy() for plane in picture.planes], tmp_path / f"out{suffix}")
    assert (tmp_path / f"out{suffix}").read_bytes() == (tmp_path / f"in{suffix}").read_bytes()


@pytest.mark.parametrize("suffix", [".jpg", ".webp"])
def test_lossy_formats_keep_gray_gray(tmp_path, suffix):
    Image.fromarray(images.to_rgb(noise((24, 24, 1)))).save(tmp_path / f"in{suffix}", quality=90)
    picture = read_picture(tmp_path / f"in{suffix}")
    write_picture(picture, [images.to_rgb(picture.planes[0][..., :1] // 2)], tmp_path / f"out{suffix}")
    assert images.is_gray(read_image(tmp_path / f"out{suffix}"))


def test_a_wrong_suffix_keeps_the_real_format(tmp_path):
    Image.fromarray(noise((5, 6, 4))).save(tmp_path / "photo.jpg", "PNG")
    halve(tmp_path / "photo.jpg", tmp_path / "out" / "photo.jpg")
    assert Image.open(tmp_path / "out" / "photo.jpg").format == "PNG"


@pytest.mark.parametrize(
    ("array", "name", "cause"),
    [
        (noise((4, 5, 4)), "a.jpg", "alpha"),
        (noise((4, 5), "u2"), "a.jpg", "16-bit"),
        (noise((4, 5), "i2"), "a.png", "signed"),
        (noise((4, 5), "f4"), "a.png", "floating-point"),
        (noise((4, 5, 5)), "a.png", "5 separate bands"),
        (noise((4, 5, 3)), "a.pgm", "colour"),
        (noise((4, 5)), "a.pbm", "shades"),
        (noise((1, 16384)), "a.webp", "16383"),
        (noise((4, 5)), "a.gif", "suffixes"),
    ],
)
def test_a_format_that_cannot_hold_the_data_is_refused(tmp_path, array, name, cause):
    with pytest.raises(InputError, match=cause):
        write_image(tmp_path / name, array)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_file_cut_anywhere_is_refused_in_one_line(tmp_path, suffix, capfd):
    path = tmp_path / f"cut{suffix}"
    write_image(path, noise((20, 24, 3)))
    whole = path.read_bytes()
    for length in [0, 1, 9, 20, len(whole) - 9, *np.random.default_rng(2).integers(len(whole) - 9, size=25)]:
        path.write_bytes(whole[:length])
        with pytest.raises(InputError) as caught:
            read_picture(path)
        assert str(caught.value).startswith(f"{path}: ")
        assert "\n" not in str(caught.value)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_damaged_bytes_give_a_picture_or_an_input_error(tmp_path, suffix):
    path, generator = tmp_path / f"damaged{suffix}", np.random.default_rng(3)
    write_image(path, noise((6, 7, 3)))
    whole, refused = path.read_bytes(), 0
    for position in [0, *generator.integers(len(whole), size=40)]:
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :])
        try:
            assert read_picture(path).planes[0].ndim == 3
        except InputError:
            refused += 1
    assert refused


def test_a_header_beyond_the_limit_is_refused(tmp_path):
    header = b"IHDR" + struct.pack(">IIBBBBB", 40000, 40000, 8, 2, 0, 0, 0)
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header)))
    (tmp_path / "a.pgm").write_bytes(b"P5 40000 40000 255\n")
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (40000, 40000)})
    tifffile.imwrite(tmp_path / "a.tif", noise((2, 2)))
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+b") as file:
        for tag in (256, 257):
            file.pages[0].tags[tag].overwrite(40000)
    for suffix, marker, sizes in (("jpg", b"\xff\xc0\0\x0b\x08", ">HH"), ("bmp", b"\x28\0\0\0", "<ii")):
        write_image(tmp_path / f"a.{suffix}", noise((2, 2)))
        before, _, after = (tmp_path / f"a.{suffix}").read_bytes().partition(marker)
        claim = struct.pack(sizes, 40000, 40000)
        (tmp_path / f"a.{suffix}").write_bytes(before + marker + claim + after[len(claim) :])
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=r"1,600,000,000 pixels.*1 gigapixel"):
            read_picture(path)


def test_noise_maps_keep_their_raw_values(tmp_path):
    write_image(tmp_path / "map.png", np.full((3, 4, 3), 700, np.uint16))
    assert np.array_equal(read_noise_map(tmp_path / "map.png"), np.full((3, 4), 700, np.float32))
    np.save(tmp_path / "map.npy", noise((5, 6, 3), "f4"))
    assert np.array_equal(read_noise_map(tmp_path / "map.npy"), noise((5, 6, 3), "f4"))
    np.save(tmp_path / "map.npy", np.full((5, 6), -1.0))
    with pytest.raises(InputError, match="negative"):
        read_noise_map(tmp_path / "map.npy")


def test_find_images(tmp_path):
    for name in ["b.JPG", "a.png", "._a.png", "notes.txt", "deep/c.Tiff", ".cache/d.png"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "deep" / "loop").symlink_to(tmp_path)
    found, others = images.find_images(tmp_path)
    assert found == [tmp_path / name for name in ("a.png", "b.JPG", "deep/c.Tiff")]
    assert others == [tmp_path / "._a.png", tmp_path / "notes.txt"]
    assert images.find_images(tmp_path, recursive=False)[0] == found[:2]


def test_a_png_loads_no_other_library(tmp_path):
    write_image(tmp_path / "a.png", ramp())
    code = (
        "import sys, ffdenoise.folders; from ffdenoise.images import read_image; read_image(sys.argv[1]);"
        "print(*{'torch', 'cv2', 'PIL', 'tifffile', 'tqdm'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "a.png"], text=True).strip() == ""


def test_every_reference_file_comes_back(shared, tmp_path):
    paths = sorted((shared / "formats").glob("*/*"))
    assert paths
    for path in paths:
        if path.name == "iss634.webp":  # 42 frames are slow to encode.
            assert len(read_picture(path).planes) == 42
            continue
        image = read_image(path)
        if image.dtype == np.uint8:
            assert np.array_equal(images.to_rgb(image), displayed(path)), path
        planes = halve(path, tmp_path / path.name)
        before, after = read_picture(path), read_picture(tmp_path / path.name)
        assert after.metadata == before.metadata, path
        for old, new in zip(before.frames, after.frames, strict=True):
            assert np.array_equal(old.alpha, new.alpha), path
        for expected, plane in zip(planes, after.planes, strict=True):
            assert plane.dtype == expected.dtype, path
            visible = True if before.frames[0].alpha is None else before.frames[0].alpha > 0
            error = np.abs(plane.astype(float) - expected) * visible
            assert error.mean() <= (1.5 if before.frames[0].rate else 0), path
