"""Rewriting a convolutional graph so that an image can pass through it a band of rows at a time.

Winograd's kernels are bound by memory, not arithmetic, so they run up to twice as fast on a band that stays in the
cache. Nothing is computed twice: each convolution *carries* the last rows of its input over to the next band, and its
output then lags behind its input. Where two paths meet, the one that is ahead is delayed by a carry too.

Carry `n` joins the blobs `above{n}` and `rows{n}` as `joined{n}`, and leaves the next band's share in `kept{n}`. A
delay passes on `delayed{n}`. The back end feeds these blobs itself at the top and the bottom of the image.
"""

import math
from typing import Any

from ffdenoise.engines.graph import Layer, crop, in_order

WINOGRAD_ROWS = 4


def stream(output: Layer) -> tuple[list[Layer], dict[str, Any]]:
    """Rewrite the graph in place. Return its layers, and the facts that the back end needs to cut and feed bands.

    A band is a multiple of `unit` rows of the image, and the first is longer by `lead`, so that every layer has output.
    """
    kept: list[Layer] = []
    paddings: list[int] = []

    def carry(source: Layer, rows: int, padding: int) -> Layer:
        number = len(kept)
        parts = [Layer("Input", [], name=f"above{number}"), Layer("Split", [source], name=f"rows{number}")]
        joined = Layer("Concat", parts, "0=1", name=f"joined{number}")
        kept.append(crop(joined, 1, -rows))
        kept[-1].name = f"kept{number}"
        paddings.append(padding)
        if padding:
            return joined
        delayed = crop(joined, 1, 0, -rows)
        delayed.name = f"delayed{number}"
        return delayed

    # For each layer's output: its rows for one row of the image, and by how many of them it lags.
    density: dict[Layer, float] = {}
    lag: dict[Layer, int] = {}
    for layer in in_order([output]):
        spatial = [source for source in layer.inputs if density[source]]
        density[layer] = layer.zoom * (max(map(density.__getitem__, layer.inputs)) if layer.inputs else 1)
        if not density[layer]:
            continue
        # A strided layer must start each band on its grid.
        grid = round(1 / min(layer.zoom, 1))
        common = math.ceil(max((lag[source] for source in spatial), default=0) / grid) * grid
        layer.inputs = [
            carry(source, common - lag[source], 0) if source in spatial and lag[source] < common else source
            for source in layer.inputs
        ]
        if layer.padding:
            layer.inputs = [carry(layer.inputs[0], 2 * layer.padding, layer.padding)]
            layer.options += " 13=0 15=0" if layer.kind == "Pooling" else " 14=0 16=0"
        lag[layer] = round((common + layer.padding) * layer.zoom)

    cell = round(1 / min(density[layer] for layer in lag))
    return in_order([*kept, output]), {
        "paddings": paddings,
        "unit": WINOGRAD_ROWS * cell,
        "lead": math.ceil(max(lag[layer] / density[layer] for layer in lag) / cell) * cell,
        "values_per_pixel": max(layer.channels * density[layer] ** 2 for layer in lag),
    }
