"""The matrix product, where nearly all of the time goes.

A block of sums, a few rows by a few vectors of outputs, stays in registers through all the inputs. Each turn of the
loop loads one input's weights for those outputs, and adds them to each row times that row's input. The weights are
stored in the order in which they are read, in *panels* as wide as the block.

With 16-bit integers, an instruction does twice the work. Each row is first scaled to a Euclidean norm just under 2^15,
and each output's weights to one under 2^16. So no input can leave 16 bits, whatever the image, and by the
Cauchy-Schwarz inequality no sum can leave 32.
"""

from ffdenoise.engines.cpu.forms import LINE, Form
from ffdenoise.engines.cpu.functions import ROUNDER
from ffdenoise.engines.cpu.ir import FLOAT, INTEGER, POINTER, Code, Value

MOST_ROWS = 8
"""Each row needs a general register too."""
NORM = 32700
"""It leaves room for rounding, which adds at most half the root of the number of inputs."""
MOST_INTEGER_INPUTS = 4096
"""So rounding adds at most 32."""
LEAST_NORM = 1e-15
"""Squares of much smaller values would underflow."""


def register_block(form: Form, outputs: int) -> tuple[int, int]:
    """Rows and vectors. Beside the sums and the weights, an eighth of the registers is left for inputs and products."""
    whole = form.padded(outputs) // form.lanes
    vectors = max(count for count in range(1, form.registers // 6 + 1) if whole % count == 0)
    return min((form.registers * 7 // 8 - vectors) // vectors, MOST_ROWS), vectors


def spare_words(count: int) -> int:
    """What `multiply` needs for so many rows, if they are whole blocks."""
    return 2 * (count + LINE)


def add_product(inputs: Value, weights: Value, total: Value) -> Value:
    """If the `total` is of integers, each word of the factors holds two of 16 bits, and so serves two inputs."""
    code = total.code
    if total.type == code.floats:
        return inputs.times_plus(weights, total)
    halves = [vector.cast("bitcast", f"<{2 * code.lanes} x i16>") for vector in (inputs, weights)]
    if code.form.accumulates:
        return code.intrinsic(code.form.pairs, code.words, total, *halves)
    return total + code.intrinsic(code.form.pairs, code.words, *halves)


def _round_rows(code: Code, rows: int, source: Value, norms: Value, count: Value, inputs: Value, stride: Value) -> None:
    """In place: word `n` of a row comes to hold input `n` of each of its halves.

    Several rows go together, so that none waits for its own last result.
    """
    factors, half = norms + count + LINE, inputs >> 1
    with code.loop(0, count, rows) as first:
        sources = [source + (first + row) * stride for row in range(rows)]
        squares = [code.constant(0, code.floats)] * rows
        with code.loop(0, inputs, code.lanes, carried=squares) as index:
            values = [(row + index).load() for row in sources]
            squares[:] = (value.times_plus(value, total) for value, total in zip(values, squares, strict=True))
        for row, total in enumerate(squares):
            (norms + first + row).store(total.total())
    with code.loop(0, count, code.lanes) as first:
        norm = code.intrinsic("sqrt", code.floats, (norms + first).load()).at_least(LEAST_NORM)
        (norms + first).store(norm)
        (factors + first).store(code.constant(NORM, code.floats) / norm)
    with code.loop(0, count, rows) as first:
        sources = [source + (first + row) * stride for row in range(rows)]
        scales = [(factors + first + row).load(FLOAT).splat() for row in range(rows)]
        with code.loop(0, half, code.lanes) as index:
            for own, scale in zip(sources, scales, strict=True):
                low, high = (
                    (place + index).load().times_plus(scale, ROUNDER).cast("bitcast", code.words)
                    for place in (own, own + half)
                )
                (own + index).store(low & 0xFFFF | high << 16)


def multiply(code: Code, rows: int, vectors: int, integers: bool) -> None:
    """`count` rows of `inputs` floats, `stride` apart, times the weights. It rounds `count` up to whole blocks.

    Integers need whole vectors of inputs, overwrite them, and take each output's unit from `scales`.
    """
    source, weights, scales, target, spare, count, inputs, stride, outputs = code.parameters(
        *[POINTER] * 5, *[INTEGER] * 4
    )
    depth, panel = inputs >> int(integers), vectors * code.lanes
    if integers:
        _round_rows(code, rows, source, spare, count, inputs, stride)
    # The weights come from far out in the cache, so each block of rows fetches its share of the next panel.
    share = (code.constant(panel * rows) + count - 1) // count
    with code.loop(0, outputs, panel) as output:
        own = weights + output * depth
        ahead = [own + depth * panel]
        with code.loop(0, count, rows, carried=ahead) as first:
            sources = [source + (first + row) * stride for row in range(rows)]
            sums = [code.constant(0, code.words if integers else code.floats)] * (rows * vectors)
            with code.loop(0, depth, carried=sums) as index:
                (ahead[0] + index * share).prefetch()
                loaded = [(own + index * panel + vector * code.lanes).load() for vector in range(vectors)]
                for row in range(rows):
                    value = (sources[row] + index).load(FLOAT).splat()
                    for n, weight in enumerate(loaded, row * vectors):
                        sums[n] = add_product(value, weight, sums[n])
            ahead[0] += depth * share
            columns = [output + vector * code.lanes for vector in range(vectors)]
            units = [(scales + column).load() for column in columns] if integers else []
            for row in range(rows):
                results = sums[row * vectors : (row + 1) * vectors]
                if integers:
                    norm = (spare + first + row).load(FLOAT).splat()
                    results = [
                        n.cast("sitofp", code.floats) * unit * norm for n, unit in zip(results, units, strict=True)
                    ]
                for column, result in zip(columns, results, strict=True):
                    (target + (first + row) * outputs + column).store(result)
