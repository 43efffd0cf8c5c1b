import numpy as np
import pytest
import tifffile

from ffdenoise.data.database import Database
from ffdenoise.data.folders import Example, load_pages
from ffdenoise.data.prepare import prepare_data
from ffdenoise.errors import InputError

STACK = np.random.default_rng(0).integers(0, 2**16, (5, 16, 16), np.uint16)


def write(path, pages):
    path.parent.mkdir(exist_ok=True)
    tifffile.imwrite(path, pages, photometric="minisblack")
    return path


def test_every_page_of_a_stack_is_used(tmp_path):
    folder = write(tmp_path / "clean/stack.tif", STACK).parent
    prepared = prepare_data(folder, folder, 16, 16, gray_mode=True, output_dir=tmp_path)
    assert (prepared.patches, prepared.validation_images) == (5, 5)
    with Database(prepared.validation_path) as database:
        np.testing.assert_array_equal(np.stack(list(database))[..., 0], STACK)


def test_stacks_pair_page_by_page(tmp_path):
    example = Example(write(tmp_path / "clean.tif", STACK), write(tmp_path / "noisy.tif", ~STACK))
    np.testing.assert_array_equal(load_pages(example, channels=1), np.stack([STACK, ~STACK], axis=-1))
    write(example.noisy, STACK[:2])
    with pytest.raises(InputError, match=r"has 2 pages.*has 5"):
        load_pages(example, channels=1)
