"""What the axes of a bare array are, in tifffile's letters."""

from ffdenoise.errors import InputError

FRAMES = "TZNIQ"
MEANINGS = "Y and X, S for colour samples, C for unrelated channels, and T, Z or N for frames"


def guess_axes(shape: tuple[int, ...]) -> str:
    """An end axis of at most 4 holds channels. Else the image is two equal sides, or all but a much shorter end."""
    if not 2 <= len(shape) <= 4:
        more = f": say what they are with axes ({MEANINGS})" if len(shape) > 4 else ""
        raise InputError(f"an array of shape {shape} is not an image of 2 to 4 axes{more}")
    if len(shape) == 2:
        return "YX"
    batch, (first, middle, last) = "N" * (len(shape) - 3), shape[-3:]
    if last <= 4 or (first <= 4 and last <= 8 and middle != last):
        return batch + ("YXS" if last in (3, 4) else "YXC")
    if first <= 4:
        return batch + ("SYX" if first == 3 else "CYX")
    if first != last and (middle == last or (first != middle and 2 * first <= min(middle, last))):
        return batch + ("CYX" if batch else "NYX")
    if first != last and (first == middle or 2 * last <= min(first, middle)):
        return batch + "YXC"
    raise InputError(f"the shape {shape} does not tell which axes are the image: give axes, such as ZYX or YXC")


def checked_axes(axes: str, shape: tuple[int, ...]) -> str:
    letters = str(axes).upper()
    if len(set(letters)) != len(letters) or not {"Y", "X"} <= set(letters) <= set("YXSC" + FRAMES):
        raise InputError(f"axes takes each letter once, {MEANINGS}; not {axes!r}")
    if len(letters) != len(shape):
        raise InputError(f"axes {letters} names {len(letters)} axes, but the shape is {shape}")
    return letters
