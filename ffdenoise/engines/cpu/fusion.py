"""Merging the additions and rectifiers that follow a convolution into it, which saves a pass over the map for each."""

from collections import Counter
from dataclasses import replace

from ffdenoise.engines.program import Node, needed_for


def _merged(node: Node, convolution: Node, other: Node) -> Node | None:
    if convolution.operation != "convolution" or convolution.value != 1 or convolution.zoom != node.zoom:
        return None
    if node.operation == "add" and len(convolution.inputs) == 1 and other.channels == convolution.channels:
        return replace(convolution, inputs=(*convolution.inputs, other))
    if node.operation == "rectify" and other.operation == "constant" and 0 <= other.value <= 1:
        return replace(convolution, value=other.value)
    return None


def fuse(nodes: list[Node]) -> list[Node]:
    """A convolution may come out with a second input to add, and with its rectifier's slope as its `value`."""
    readers = Counter(source for node in nodes for source in node.inputs)
    fused: dict[Node, Node] = {}
    for node in nodes:
        fused[node] = replace(node, inputs=tuple(fused[source] for source in node.inputs))
        orders = {"add": (node.inputs, node.inputs[::-1]), "rectify": (node.inputs,)}.get(node.operation, ())
        for source, other in orders:
            if readers[source] == 1 and (merged := _merged(node, fused[source], fused[other])):
                fused[node] = merged
                break
        if node.operation == "shuffle" and readers[node.inputs[0]] == 1:
            # Then the shuffle moves whole vectors.
            source = fused[node.inputs[0]]
            if source.operation == "convolution" and len(source.inputs) == 1:
                fused[node.inputs[0]] = replace(source, by_corner=True)
                fused[node] = replace(node, inputs=(fused[node.inputs[0]],))
    inputs = [node for node in fused.values() if node.operation == "input"]
    return needed_for([*inputs, fused[nodes[-1]]], list(fused.values()))
