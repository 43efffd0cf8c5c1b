"""Streaming: an image passes through all the layers a band of rows at a time, so that its maps stay in the cache.

Nothing is computed twice. In each band, a node computes just the rows that its readers will need in that band, so
early layers run ahead of late ones. A row's memory goes to another row as soon as its last reader is done with it.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping

import numpy as np

from ffdenoise.engines.program import Node

BAND_VALUES = 200_000
"""The size of a band of the largest map, unless the smallest map would then have less than a row of tiles."""
Sources = Mapping[Node, tuple[Node, ...]]
"""What each node reads, in the order in which they run."""


def _band_rows(units: Mapping[Node, int], width: int) -> int:
    maps = [node for node in units if node.zoom]
    least = math.ceil(max(units[node] / node.dilation / node.zoom for node in maps))
    values = width * max(node.channels * node.zoom**2 for node in maps)
    return least * max(1, round(BAND_VALUES / values / least))


def _reach(node: Node, source: Node) -> int:
    return node.padding if source is node.inputs[0] else 0


def progress(sources: Sources, units: Mapping[Node, int], image: tuple[int, int]) -> dict[Node, np.ndarray]:
    """How many rows each node has finished before each band, and after the last: multiples of its unit, or all."""
    band = _band_rows(units, image[1])
    # Starting far above the image, the early layers get ahead a band at a time.
    lead = sum((units[node] + node.padding) / node.zoom for node in sources if node.zoom)
    edges = band * np.arange(-math.ceil(lead / band) - 1, math.ceil(image[0] / band) + 1)
    needed: dict[Node, np.ndarray] = {}
    done = {}
    for node in reversed(list(sources)):
        if not node.zoom:
            done[node] = np.minimum(np.arange(len(edges)), 1)
            continue
        rows = np.ceil(needed.get(node, edges * node.zoom) / units[node]) * units[node]
        for source in sources[node]:
            reached = rows * (source.zoom / node.zoom) + _reach(node, source)
            needed[source] = np.maximum(needed.get(source, reached), reached)
        done[node] = rows.clip(0, node.sides(*image)[0]).astype(np.int64)
    return done


def place_rows(
    sources: Sources,
    done: Mapping[Node, np.ndarray],
    kinds: Mapping[Node, Hashable],
    allocate: Callable[[Node], int],
) -> dict[Node, list[int]]:
    """The place of each row of each node in `kinds`. Nodes of one kind share places, the warmest first."""
    spent: dict[Node, np.ndarray] = {}
    last_reader: dict[Node, Node] = {}
    for node, inputs in sources.items():
        for source in inputs:
            if source.zoom:
                rows = (done[node] * (source.zoom / node.zoom)).astype(np.int64) - _reach(node, source)
                spent[source], last_reader[source] = np.minimum(spent.get(source, rows), rows).clip(0), node
    releases: dict[Node, list[tuple[Node, list[int]]]] = defaultdict(list)
    for source, reader in last_reader.items():
        releases[reader].append((source, spent[source].tolist()))

    places: dict[Node, list[int]] = {node: [] for node in kinds}
    free: dict[Hashable, list[int]] = defaultdict(list)
    order = list(sources)
    counts = np.diff([done[node] for node in order]).T
    released = dict.fromkeys(kinds, 0)
    for band, number in np.argwhere(counts).tolist():
        node = order[number]
        if node in kinds:
            spare = free[kinds[node]]
            places[node] += [spare.pop() if spare else allocate(node) for _ in range(counts[band, number])]
        for source, edges in releases[node]:
            free[kinds[source]] += places[source][released[source] : edges[band + 1]]
            released[source] = edges[band + 1]
    return places
