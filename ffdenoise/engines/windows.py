"""SCUNet's windows in ncnn, whose tensors have at most four axes and which has no roll. Tokens are a 2-D blob."""

from ffdenoise.engines.graph import Layer, crop
from ffdenoise.networks.scunet import WINDOW, WindowAttention

TOKENS = WINDOW**2
CHANNELS_LAST, CHANNELS_FIRST, SWAP_MIDDLE = "0=3", "0=4", "0=2"
"""Permute's orders."""


def _reshape(source: Layer, sides: str, *like: Layer) -> Layer:
    """`sides` run from the innermost axis out, in ncnn's expressions: `1w` is the width of `like`."""
    return Layer("Reshape", [source, *like], f'6="{sides}"')


def _roll(image: Layer, shift: int) -> Layer:
    for axis in (1, 2) if shift else ():
        image = Layer("Concat", [crop(image, axis, shift), crop(image, axis, 0, shift)], f"0={axis}")
    return image


def to_tokens(image: Layer, shift: int) -> Layer:
    values = Layer("Permute", [_roll(image, shift)], CHANNELS_LAST)
    grid = _reshape(values, f"*(0w,{WINDOW}),//(0h,{WINDOW}),{WINDOW},-1")
    return _reshape(Layer("Permute", [grid], SWAP_MIDDLE), f"//(0w,{WINDOW}),-1")


def from_tokens(tokens: Layer, like: Layer, shift: int) -> Layer:
    grid = _reshape(tokens, f"*(0w,{WINDOW}),{WINDOW},//(1w,{WINDOW}),-1", like)
    values = _reshape(Layer("Permute", [grid], SWAP_MIDDLE), f"//(0w,{WINDOW}),*(0h,{WINDOW}),-1")
    return _roll(Layer("Permute", [values], CHANNELS_FIRST), -shift)


def _wrap_mask(image: Layer, shift: int) -> Layer:
    """(windows, 64, 64): large between tokens that rolling brought together from opposite edges."""
    labels = Layer("BinaryOp", [crop(image, 0, 0, 1)], "0=2 1=1 2=0.0")
    # The rows that wrap round add one number to a pixel's label, and the columns another.
    rows = Layer("Padding", [crop(labels, 1, shift)], f"0={shift} 5=1e3")
    columns = Layer("Padding", [crop(labels, 2, shift)], f"2={shift} 5=2e3")
    tokens = to_tokens(Layer("BinaryOp", [rows, columns], "0=0"), shift)
    pairs = [_reshape(tokens, sides) for sides in (f"{TOKENS},1,-1", f"1,{TOKENS},-1")]
    return Layer("UnaryOp", [Layer("BinaryOp", pairs, "0=1")], "0=0")


def attend(module: WindowAttention, name: str, embedded: Layer, image: Layer) -> Layer:
    """Head by head, with the windows in the place of ncnn's heads."""
    size, heads = module.linear.in_features // module.heads, []
    windows = _reshape(embedded, f"0w,{TOKENS},-1")
    table = [(f"{name}.relative_position_params", "positions")]
    biases = Layer("MemoryData", [], f"0={TOKENS} 1={TOKENS} 2={module.heads}", tensors=table)
    apart = _wrap_mask(image, module.shift) if module.shift else None
    for head in range(module.heads):
        starts = [(part * module.heads + head) * size for part in range(3)]
        bias = crop(biases, 0, head, head + 1)
        mask = Layer("BinaryOp", [bias, apart], "0=1") if apart else bias
        parts = [crop(windows, 2, start, start + size) for start in starts]
        heads.append(Layer("SDPA", [*parts, mask], f"5=1 6={size**-0.5:.8e}"))
    return _reshape(Layer("Concat", heads, "0=2") if len(heads) > 1 else heads[0], "0w,-1")
