"""A graph of ncnn layers, and its text form."""

from collections import Counter
from dataclasses import dataclass, field

END = 2**31 - 1


@dataclass(eq=False)
class Layer:
    kind: str
    inputs: list["Layer"]
    options: str = ""
    """ncnn's numbered parameters: docs/developer-guide/operators.md in its repository."""
    name: str = ""
    """Of the blob that it writes, where the back end needs to find that."""
    tensors: list[tuple[str, str]] = field(default_factory=list)
    """The name of each weight, and the form in which ncnn reads it."""
    padding: int = 0
    """The rows of zeros that it puts above and below its input."""
    zoom: float = 1
    """Output rows for each input row; 0 for a layer that needs the whole image at once, and so is not streamed."""
    channels: int = 0
    """Of a convolution's output."""


def crop(source: Layer, axis: int, start: int, stop: int = END) -> Layer:
    return Layer("Crop", [source], f"-23309=1,{start} -23310=1,{stop} -23311=1,{axis}")


def in_order(outputs: list[Layer]) -> list[Layer]:
    """The layers that `outputs` depend on, each after its inputs."""
    done: dict[Layer, None] = {}
    waiting = outputs[::-1]
    while waiting:
        if missing := [source for source in waiting[-1].inputs if source not in done]:
            waiting.append(missing[0])
        else:
            done[waiting.pop()] = None
    return list(done)


def as_text(layers: list[Layer]) -> str:
    """ncnn frees a blob when it is read, so a value with several readers goes through a Split."""
    lines: list[str] = []
    copies: dict[Layer, list[str]] = {}
    blobs, readers = len(layers), Counter(source for layer in layers for source in layer.inputs)
    for number, layer in enumerate(layers):
        name, inputs = layer.name or f"v{number}", [copies[source].pop() for source in layer.inputs]
        lines.append(" ".join([layer.kind, f"l{number}", str(len(inputs)), "1", *inputs, name, layer.options]).strip())
        copies[layer] = [name]
        if (count := readers[layer]) > 1:
            copies[layer], blobs = [f"{name}_{copy}" for copy in range(count)], blobs + count
            lines.append(" ".join(["Split", f"s{number}", "1", str(count), name, *copies[layer]]))
    return "\n".join(["7767517", f"{len(lines)} {blobs}", *lines, ""])
