"""The matrix product, where nearly all of the time goes.

A block of sums, a few rows by a few vectors of outputs, stays in registers through all the inputs. Each turn of the
loop loads one input's weights for those outputs, and adds them to each row times that row's input. The weights are
stored in the order in which they are read, in *panels* as wide as the block.
"""

from ffdenoise.engines.cpu.forms import Form
from ffdenoise.engines.cpu.ir import FLOAT, INTEGER, POINTER, Code, Value

MOST_ROWS = 8
"""Each row needs a general register too."""


def register_block(form: Form, outputs: int) -> tuple[int, int]:
    """Rows and vectors. Beside the sums, the registers hold the weights, an input and a product."""
    whole = form.padded(outputs) // form.lanes
    vectors = max(count for count in range(1, form.registers // 6 + 1) if whole % count == 0)
    return min((form.registers - vectors - 2) // vectors, MOST_ROWS), vectors


def _add_pairs(code: Code, inputs: Value, weights: Value, total: Value) -> Value:
    """Each word holds two 16-bit integers, so one instruction serves two inputs."""
    halves = [vector.cast("bitcast", f"<{2 * code.lanes} x i16>") for vector in (inputs, weights)]
    if code.form.accumulates:
        return code.intrinsic(code.form.pairs, code.words, total, *halves)
    return total + code.intrinsic(code.form.pairs, code.words, *halves)


def multiply(code: Code, rows: int, vectors: int, integers: bool) -> None:
    """`count` rows of `depth` words, `stride` apart, times the weights. It rounds `count` up to whole blocks.

    Integer sums come out as floats, times each output's entry in `scales`.
    """
    source, weights, scales, target, count, depth, stride, outputs = code.parameters(*[POINTER] * 4, *[INTEGER] * 4)
    panel = vectors * code.lanes
    with code.loop(0, outputs, panel) as output, code.loop(0, count, rows) as first:
        sources = [source + (first + row) * stride for row in range(rows)]
        own = weights + output * depth
        sums = [code.constant(0, code.words if integers else code.floats)] * (rows * vectors)
        with code.loop(0, depth, carried=sums) as index:
            place = own + index * panel
            loaded = [(place + vector * code.lanes).load() for vector in range(vectors)]
            for row in range(rows):
                value = (sources[row] + index).load(FLOAT).splat()
                for n, weight in enumerate(loaded, row * vectors):
                    sums[n] = (
                        _add_pairs(code, value, weight, sums[n]) if integers else value.times_plus(weight, sums[n])
                    )
        for n, total in enumerate(sums):
            column = output + n % vectors * code.lanes
            if integers:
                total = total.cast("sitofp", code.floats) * (scales + column).load()
            (target + (first + n // vectors) * outputs + column).store(total)
