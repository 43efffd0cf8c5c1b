"""Image files and their metadata.

`read_image` and `write_image` move plain arrays. `read_picture` and `write_picture` bring a file back as it was, with
new pixels. Each format's module, and the library behind it, is imported when the first such file is met.
"""

from ffdenoise.images.formats import has_image_name, why_unread
from ffdenoise.images.picture import Frame, Header, Metadata, Picture
from ffdenoise.images.pixels import cast, from_unit, is_gray, to_gray, to_rgb, to_unit
from ffdenoise.images.reading import find_images, read_header, read_image, read_noise_map, read_picture
from ffdenoise.images.writing import check_writable, format_for, write_image, write_picture
