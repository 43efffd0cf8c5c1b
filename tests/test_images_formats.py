"""The kinds of file that each format allows, written and checked by other libraries."""

import io

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageSequence, JpegImagePlugin
from PIL.PngImagePlugin import PngInfo

from ffdenoise.errors import InputError
from ffdenoise.images import check_writable, formats, from_unit, read_header, read_image, read_picture, write_picture


def noise(shape, dtype="u1", seed=0):
    return from_unit(np.random.default_rng(seed).random(shape), dtype)


def rewrite(source, name=None, change=lambda plane: plane // 2):
    picture, target = read_picture(source), source.parent / "out" / (name or source.name)
    write_picture(picture, [change(plane) for plane in picture.planes], target)
    return target


def frames_of(path):
    with Image.open(path) as image:
        frames = [
            (np.array(frame.convert("RGBA")), frame.info.get("duration")) for frame in ImageSequence.Iterator(image)
        ]
        return np.stack([pixels for pixels, _ in frames]), [duration for _, duration in frames], image.info["loop"]


@pytest.mark.parametrize("channels", [2, 4])
def test_16_bit_png_with_alpha(tmp_path, channels):
    samples = noise((7, 9, channels), "u2")
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(samples))
    result = imagecodecs.png_decode(rewrite(tmp_path / "a.png").read_bytes())
    assert np.array_equal(result, np.dstack([samples[..., :-1] // 2, samples[..., -1]]))


def test_a_palette_png_is_filtered_as_colours_and_keeps_its_text(tmp_path):
    image, info = Image.fromarray(noise((7, 9)) % 4), PngInfo()
    image.putpalette([200, 10, 10, 10, 200, 10, 10, 10, 200, 90, 90, 90])
    info.add_text("Author", "Ada")
    info.add(b"gAMA", (45455).to_bytes(4))
    image.save(tmp_path / "a.png", transparency=bytes([0, 100, 255, 255]), bits=2, pnginfo=info)
    expected = np.array(Image.open(tmp_path / "a.png").convert("RGBA"))
    expected[..., :3] //= 2
    result = Image.open(rewrite(tmp_path / "a.png"))
    assert np.array_equal(result, expected)
    assert (result.info["Author"], result.info["gamma"]) == ("Ada", 0.45455)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.webp", {"lossless": True}),
        ("a.png", {}),
        ("a.png", {"blend": 1, "disposal": [0, 2, 0]}),
        ("a.png", {"disposal": 1, "default_image": True}),
    ],
)
def test_every_frame_of_an_animation(tmp_path, name, options):
    arrays = [np.dstack([noise((12, 14, 3)), np.full((12, 14), 255, np.uint8)]) for _ in range(3)]
    for index, array in enumerate(arrays):
        array[2:8, 2 + index : 6 + index, :3] = 60 * index
    first, *rest = map(Image.fromarray, arrays)
    first.save(tmp_path / name, save_all=True, append_images=rest, duration=[40, 50, 60], loop=3, **options)
    expected, durations, loop = frames_of(tmp_path / name)
    expected[..., :3] //= 2
    result = frames_of(rewrite(tmp_path / name))
    assert np.array_equal(result[0], expected)
    assert result[1:] == (durations, loop)
    with pytest.raises(InputError, match="3 pages or frames"):
        rewrite(tmp_path / name, "a.jpg")


def test_lossy_webp_stays_lossy_with_exact_alpha(tmp_path):
    samples = noise((16, 16, 4))
    Image.fromarray(samples).save(tmp_path / "a.webp")
    target = rewrite(tmp_path / "a.webp")
    assert b"VP8 " in target.read_bytes()
    assert np.array_equal(np.asarray(Image.open(target))[..., 3], samples[..., 3])


@pytest.mark.parametrize("options", [{"progressive": True}, {"keep_rgb": True}, {"restart_marker_blocks": 1}])
def test_a_jpeg_with_full_chroma_keeps_it(tmp_path, options):
    Image.fromarray(noise((24, 32, 3))).save(file := io.BytesIO(), "JPEG")
    Image.open(file).save(tmp_path / "a.jpg", comment=b"dawn", subsampling=0, quality=97, **options)
    result = Image.open(rewrite(tmp_path / "a.jpg"))
    assert np.abs(np.asarray(result).astype(int) - np.asarray(Image.open(tmp_path / "a.jpg")) // 2).mean() < 2
    assert (JpegImagePlugin.get_sampling(result), result.info["comment"]) == (0, b"dawn")


def test_cmyk_jpeg_stays_cmyk(tmp_path):
    Image.new("CMYK", (16, 16), (200, 100, 0, 40)).save(tmp_path / "a.jpg", quality=100)
    for name in ("a.jpg", "a.tif"):
        result = Image.open(rewrite(tmp_path / "a.jpg", name))
        assert (result.mode, result.getpixel((3, 3))) == ("CMYK", (100, 50, 0, 20))
    with pytest.raises(InputError, match="CMYK"):
        rewrite(tmp_path / "a.jpg", "a.png")


def test_a_phones_further_pictures_and_video_are_kept(tmp_path):
    file = io.BytesIO()
    Image.fromarray(noise((24, 32, 3))).save(file, "MPO", save_all=True, append_images=[Image.fromarray(noise((8, 8)))])
    (tmp_path / "a.jpg").write_bytes(file.getvalue() + b"video")
    target = rewrite(tmp_path / "a.jpg")
    before, after = Image.open(tmp_path / "a.jpg"), Image.open(target)
    assert np.mean(after) == pytest.approx(np.mean(before) / 2, abs=1)
    before.seek(1)
    after.seek(1)
    assert np.array_equal(before, after)
    assert target.read_bytes().endswith(b"video")


@pytest.mark.parametrize("options", [{}, {"restart_marker_blocks": 2}])
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_cut_jpeg_with_an_end_marker_is_refused_but_a_gray_one_is_not(tmp_path, mode, options):
    path = tmp_path / "a.jpg"
    Image.fromarray(noise((64, 64, 3))).convert(mode).save(path, **options)
    path.write_bytes(path.read_bytes()[:1500] + b"\xff\xd9")
    with pytest.raises(InputError, match="truncated"):
        read_picture(path)
    Image.new("RGB", (64, 64), (128, 128, 128)).convert(mode).save(path, **options)
    assert (read_image(path) == 128).all()


def test_12_bit_jpeg_goes_only_to_a_deeper_format(tmp_path):
    (tmp_path / "a.jpg").write_bytes(imagecodecs.jpeg8_encode(np.full((8, 8), 4000, np.uint16), 99, bitspersample=12))
    with pytest.raises(InputError, match="16-bit"):
        rewrite(tmp_path / "a.jpg")
    assert (np.load(rewrite(tmp_path / "a.jpg", "a.npy")) == 2000).all()


@pytest.mark.parametrize(
    ("shape", "dtype", "options", "channels"),
    [
        ((20, 24), "u2", {"byteorder": ">", "compression": "lzw", "predictor": True}, [1]),
        ((20, 24), "i2", {"bigtiff": True, "compression": "zstd"}, [1]),
        ((20, 24), "f4", {"compression": "zlib", "predictor": True, "byteorder": ">"}, [1]),
        ((20, 24), "u1", {"photometric": "miniswhite", "compression": "packbits"}, [1]),
        ((20, 24, 3), "u2", {"tile": (16, 16), "compression": "lzma"}, [3]),
        ((3, 20, 24), "u2", {"photometric": "rgb", "planarconfig": "separate"}, [3]),
        ((20, 24, 2), "u2", {"photometric": "minisblack", "planarconfig": "contig"}, [2]),
        ((20, 24, 3), "u2", {"photometric": "minisblack", "planarconfig": "contig"}, [1, 1, 1]),
        ((7, 20, 24), "f4", {"photometric": "minisblack", "planarconfig": "separate"}, [7]),
        ((20, 24, 5), "u1", {"photometric": "rgb", "extrasamples": [0, 0]}, [3, 1, 1]),
        ((20, 24, 4), "u1", {"photometric": "separated"}, [4]),
        ((20, 24, 5), "u2", {}, [5]),
        ((20, 24, 2), "u2", {}, [2]),
        ((5, 20, 24), "u2", {}, [1] * 5),
        ((2, 3, 20, 24), "u2", {"imagej": True, "metadata": {"axes": "ZCYX", "Labels": list("abcdef")}}, [1] * 6),
        ((2, 20, 24), "u2", {"imagej": True, "truncate": True, "metadata": {"axes": "TYX"}}, [1] * 2),
        ((2, 2, 20, 24), "f4", {"ome": True, "metadata": {"axes": "TCYX", "Name": "µ"}}, [1] * 4),
    ],
)
def test_tiff_keeps_its_structure(tmp_path, shape, dtype, options, channels):
    array, path = noise(shape, dtype), tmp_path / "a.tif"
    tifffile.imwrite(path, array, resolution=(5, 7), extratags=[(65000, "s", 0, "private", True)], **options)
    assert [plane.shape for plane in read_picture(path).planes] == [(20, 24, count) for count in channels]
    with tifffile.TiffFile(path) as before, tifffile.TiffFile(rewrite(path, change=lambda plane: 1 - plane)) as after:
        assert np.array_equal(after.asarray(), 1 - array)
        assert after.asarray().dtype == array.dtype
        for name in ("byteorder", "is_bigtiff", "imagej_metadata", "ome_metadata"):
            assert getattr(after, name) == getattr(before, name)
        for name in ("axes", "description", "photometric", "extrasamples", "resolution", "is_tiled"):
            assert getattr(after.pages[0], name) == getattr(before.pages[0], name)
        assert after.series[0].axes == before.series[0].axes
        assert after.pages[0].tags[65000].value == "private"
        assert (after.series[0].dataoffset is None) == (before.series[0].dataoffset is None)


@pytest.mark.parametrize("compression", ["tiff_lzw", "tiff_adobe_deflate", "packbits"])
def test_libtiff_reads_what_is_written(tmp_path, compression):
    Image.fromarray(noise((20, 24, 3))).save(tmp_path / "a.tif", compression=compression)
    expected = read_image(tmp_path / "a.tif") // 2
    assert np.array_equal(Image.open(rewrite(tmp_path / "a.tif")), expected)


@pytest.mark.parametrize("options", [{"imagej": True}, {"imagej": True, "truncate": True}, {"ome": True}, {}])
def test_a_hyperstack_knows_each_pages_channel(tmp_path, options):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, noise((2, 3, 8, 8)), photometric="minisblack", metadata={"axes": "ZCYX"}, **options)
    assert [run.start for run in read_picture(path).plane_channels] == [0, 1, 2, 0, 1, 2]


@pytest.mark.parametrize("ome", [False, True])
def test_each_series_has_its_own_channels(tmp_path, ome):
    with tifffile.TiffWriter(tmp_path / "a.tif", ome=ome) as file:
        file.write(noise((2, 2, 8, 8)), metadata={"axes": "CTYX"})
        file.write(noise((2, 1, 2, 8, 8)), metadata={"axes": "TZCYX"})
    assert [run.start for run in read_picture(tmp_path / "a.tif").plane_channels] == [0, 0, 1, 1, 0, 1, 0, 1]


def test_a_stack_with_its_channels_last(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", array := noise((2, 8, 9, 5)), metadata={"axes": "TYXC"})
    assert np.array_equal(read_picture(tmp_path / "a.tif").planes, array)
    assert np.array_equal(tifffile.imread(rewrite(tmp_path / "a.tif")), array // 2)


@pytest.mark.parametrize("truncate", [False, True])
def test_a_stack_that_lacks_slices_is_refused(tmp_path, truncate):
    tifffile.imwrite(tmp_path / "a.tif", noise((6, 32, 32)), imagej=True, truncate=truncate)
    (tmp_path / "a.tif").write_bytes((tmp_path / "a.tif").read_bytes()[:4000])
    with pytest.raises(InputError, match="truncated"):
        read_picture(tmp_path / "a.tif")


@pytest.mark.parametrize("description", ['{"shape": [9, 32, 32]}', "ImageJ=1.54\nimages=9\nslices=9\n"])
def test_a_slice_with_its_stacks_description_is_read(tmp_path, description):
    tifffile.imwrite(tmp_path / "a.tif", noise((32, 32)), description=description, metadata=None)
    (plane,) = read_picture(tmp_path / "a.tif").planes
    assert np.array_equal(plane[..., 0], noise((32, 32)))


def test_a_tiff_palette_is_expanded_but_a_display_table_is_kept(tmp_path):
    indices, palette = noise((9, 9)), noise((3, 256), "u2")
    tifffile.imwrite(tmp_path / "a.tif", indices, colormap=palette)
    assert np.array_equal(tifffile.imread(rewrite(tmp_path / "a.tif")), (palette >> 8).T[indices] // 2)
    green = np.outer([0, 257, 0], np.arange(256)).astype(np.uint16)
    tifffile.imwrite(tmp_path / "b.tif", indices, colormap=green, imagej=True)
    with tifffile.TiffFile(rewrite(tmp_path / "b.tif")) as result:
        assert np.array_equal(result.asarray(), indices // 2)
        assert np.array_equal(result.pages[0].colormap, green)


def test_bilevel_and_min_is_white_display_as_they_did(tmp_path):
    ink = noise((9, 13)) > 128
    tifffile.imwrite(tmp_path / "a.tif", ink, photometric="miniswhite")
    assert np.array_equal(read_image(tmp_path / "a.tif")[..., 0], ~ink * 255)
    for name in ("a.tif", "a.png"):
        assert np.array_equal(Image.open(rewrite(tmp_path / "a.tif", name)), 255 - ink * 127)


def test_premultiplied_colour_stays_within_alpha(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.full((5, 5, 4), (10, 20, 50, 51), np.uint8), extrasamples=["assocalpha"])
    assert read_image(tmp_path / "a.tif")[0, 0].tolist() == [50, 100, 250]
    assert tifffile.imread(rewrite(tmp_path / "a.tif", change=lambda plane: plane + 5))[0, 0].tolist() == [
        15,
        25,
        51,
        51,
    ]


def test_alpha_between_bands_keeps_its_place(tmp_path):
    array = noise((6, 7, 4))
    tifffile.imwrite(tmp_path / "a.tif", array, photometric="minisblack", extrasamples=[2, 0, 0])
    assert np.array_equal(tifffile.imread(rewrite(tmp_path / "a.tif")), array // np.array([2, 1, 2, 2]))


@pytest.mark.parametrize("result_type", [None, "f4"])
@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_missing_data_is_masked_and_stays_missing(tmp_path, dtype, result_type):
    array = np.array([[-9999, 4], [6, 8]], dtype)
    tifffile.imwrite(tmp_path / "a.tif", array, extratags=[(42113, "s", 0, "-9999", True)])
    assert read_picture(tmp_path / "a.tif").planes[0].mask.ravel().tolist() == [True, False, False, False]
    for kind in (np.asarray, np.ma.asarray):
        result = rewrite(tmp_path / "a.tif", change=lambda plane, kind=kind: kind(plane, result_type) // 2)
        assert tifffile.imread(result).tolist() == [[-9999, 2], [3, 4]]


@pytest.mark.parametrize(
    "options",
    [
        {"ome": True, "metadata": {"axes": "CYX", "SignificantBits": 7}},
        {"imagej": True, "colormap": np.outer([0, 257, 0], np.arange(256)).astype("u2")},
        {"compression": "lzw", "predictor": True, "photometric": "minisblack"},
    ],
)
def test_an_integer_tiff_takes_float_planes(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", array := noise((2, 16, 16)), **options)
    with tifffile.TiffFile(rewrite(tmp_path / "a.tif", change=lambda plane: plane + np.float32(0.25))) as result:
        assert np.array_equal(result.asarray(), array + np.float32(0.25))
        assert result.pages[0].photometric == 1
        assert not result.is_ome or ('Type="float"' in result.ome_metadata and "Significant" not in result.ome_metadata)


def test_float_planes_keep_their_units_and_go_only_where_they_fit(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P2 2 1 1023 0 1023")
    np.save(tmp_path / "a.npy", np.array([[0, 1023]], ">u2"))
    for source in (tmp_path / "a.pgm", tmp_path / "a.npy"):
        for name in ("a.tif", "a.npy"):
            result = read_image(rewrite(source, name, lambda plane: plane + np.float32(0.5)))
            assert (result.dtype, result.ravel().tolist()) == (np.float32, [0.5, 1023.5])
    with pytest.raises(InputError, match="floating-point"):
        check_writable(read_picture(tmp_path / "a.pgm"), "a.pgm", "float32")


def test_previews_are_copied(tmp_path):
    array, preview = noise((32, 32), "u2"), noise((8, 8, 3))
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(array, subifds=1, metadata=None)
        file.write(array[::2, ::2], subfiletype=1, tile=(16, 16), metadata=None)
        file.write(preview, subfiletype=1, compression="zlib", metadata=None)
    assert read_header(tmp_path / "a.tif").depth == "16-bit"
    with tifffile.TiffFile(rewrite(tmp_path / "a.tif")) as result:
        assert np.array_equal(result.pages[0].asarray(), array // 2)
        assert np.array_equal(result.pages[0].pages[0].asarray(), array[::2, ::2])
        assert np.array_equal(result.pages[1].asarray(), preview)


@pytest.mark.parametrize(
    ("array", "options", "cause"),
    [(noise((8, 8, 3)), {"photometric": "cielab"}, "CIELAB"), (np.ones((8, 8), "c8"), {}, "complex64")],
)
def test_tiff_refusals_name_the_cause(tmp_path, array, options, cause):
    tifffile.imwrite(tmp_path / "a.tif", array, **options)
    with pytest.raises(InputError, match=cause):
        read_picture(tmp_path / "a.tif")


def test_12_bit_tiff_stays_12_bit(shared, tmp_path):
    picture = read_picture(shared / "formats/pillow/12bit.cropped.tif")
    write_picture(picture, [picture.planes[0] + 100], tmp_path / "a.tif")
    with tifffile.TiffFile(tmp_path / "a.tif") as result:
        assert result.pages[0].bitspersample == 12
        assert np.array_equal(result.asarray(), np.minimum(picture.planes[0][..., 0] + 100, 4095))


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB"])
def test_bmp(tmp_path, mode):
    image = Image.fromarray(noise((7, 9, 3))).convert(mode)
    image.save(tmp_path / "a.bmp", dpi=(150, 150))
    target = rewrite(tmp_path / "a.bmp")
    assert np.array_equal(cv2.imread(str(target))[..., ::-1], np.asarray(image.convert("RGB")) // 2)
    assert Image.open(target).info["dpi"] == pytest.approx((150, 150), abs=0.02)


@pytest.mark.parametrize(
    ("contents", "expected"),
    [
        (b"P2\n# dark\n2 1\n1023\n10 1020\n", b"P5\n# dark\n2 1\n1023\n\0\x14\x03\xff"),
        (b"P5 2 1 100\n\x0a\x20", b"P5\n2 1\n100\n\x14\x2a"),
        (b"P3 1 1 255 1 2 3", b"P6\n1 1\n255\n\x0b\x0c\x0d"),
        (b"P5 1 1 255\n\1P5 1 1 255\n\2", b"P5\n1 1\n255\n\x0bP5\n1 1\n255\n\x0c"),
    ],
)
def test_pnm_keeps_its_maxval_and_comments(tmp_path, contents, expected):
    (tmp_path / "a.pnm").write_bytes(contents)
    assert rewrite(tmp_path / "a.pnm", change=lambda plane: plane + 10).read_bytes() == expected


@pytest.mark.parametrize("contents", [b"P1 3 1\n10 1", b"P4 3 1\n\xa0"])
def test_pbm_stays_black_and_white(tmp_path, contents):
    (tmp_path / "a.pbm").write_bytes(contents)
    assert read_image(tmp_path / "a.pbm").ravel().tolist() == [0, 255, 0]
    assert rewrite(tmp_path / "a.pbm", change=lambda plane: plane.clip(9, 240)).read_bytes() == b"P4\n3 1\n\xa0"


def test_a_maxval_is_white_in_another_format(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P2 2 1 1023 0 1023")
    assert np.asarray(Image.open(rewrite(tmp_path / "a.pgm", "a.png", lambda plane: plane))).tolist() == [[0, 65535]]


@pytest.mark.parametrize(
    ("shape", "planes"),
    [
        ((9, 12), [(9, 12, 1)]),
        ((9, 12, 3), [(9, 12, 3)]),
        ((3, 9, 12), [(9, 12, 3)]),
        ((9, 12, 5), [(9, 12, 5)]),
        ((20, 9, 9), [(9, 9, 20)]),
        ((9, 9, 20), [(9, 9, 20)]),
        ((2, 1, 9, 12), [(9, 12, 1)] * 2),
    ],
)
@pytest.mark.parametrize(("dtype", "order"), [("<f4", "C"), (">i2", "F")])
def test_npy_keeps_its_layout(tmp_path, shape, planes, dtype, order):
    array = np.asarray(noise(shape), dtype, order=order)
    np.save(tmp_path / "a.npy", array)
    assert [plane.shape for plane in read_picture(tmp_path / "a.npy").planes] == planes
    result = np.load(rewrite(tmp_path / "a.npy"))
    assert np.array_equal(result, array // 2)
    assert (result.dtype, result.flags.f_contiguous) == (array.dtype, array.flags.f_contiguous)


@pytest.mark.parametrize("array", [np.zeros(5), np.zeros((2, 2), bool), np.full((2, 2), None), np.zeros((0, 4))])
def test_an_array_that_is_no_image_is_refused(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=r"not an image|no pixels"):
        read_picture(tmp_path / "a.npy")


def test_a_format_that_pillow_knows_is_one_row(tmp_path, monkeypatch):
    row = formats.Format("QOI", "pillow", rb"qoif", ".qoi", {"alpha"})
    monkeypatch.setattr(formats, "FORMATS", (*formats.FORMATS, row))
    monkeypatch.setitem(formats.BY_NAME, "QOI", row)
    Image.fromarray(noise((7, 9, 4))).save(tmp_path / "a.qoi")
    assert np.array_equal(Image.open(rewrite(tmp_path / "a.qoi")), noise((7, 9, 4)) // [2, 2, 2, 1])


def test_partly_transparent_frames_are_blended(tmp_path):
    first, second = (Image.new("LA", (4, 4), color) for color in ((200, 255), (100, 51)))
    first.save(tmp_path / "a.png", save_all=True, append_images=[second], blend=1)
    assert read_picture(tmp_path / "a.png").frames[1].samples()[0, 0].tolist() == [180, 255]


def test_a_bmp_keeps_its_profile(tmp_path):
    Image.fromarray(noise((7, 9, 3))).save(tmp_path / "a.png", icc_profile=b"profile" * 20)
    result = rewrite(rewrite(tmp_path / "a.png", "a.bmp"))
    assert read_picture(result).metadata.icc == b"profile" * 20
    assert np.array_equal(cv2.imread(str(result))[..., ::-1], noise((7, 9, 3)) // 4)
