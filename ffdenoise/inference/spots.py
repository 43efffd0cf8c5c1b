"""Keeping the light of faint spots. A network hedges on a star or a molecule that it is unsure of, and dims it."""

import numpy as np

TAPS = np.array([1, 6, 15, 20, 15, 6, 1], np.float32) / 64
"""A spot about 1.2 pixels wide."""
REACH = len(TAPS) // 2
SURROUND = 4
SIGNIFICANT = 3.8, 4.6
"""In deviations: where a peak begins to count, and where it counts in full. Noise makes one in about 100,000 pixels."""
DIMMED = 1.0, 2.0
"""The same for what was removed there. Less is the noise that lay on a spot which was kept."""


def _matched(planes: np.ndarray) -> np.ndarray:
    """Smaller by `REACH` on every side."""
    for _ in range(len(TAPS) - 1):
        planes = planes[..., 1:, :] + planes[..., :-1, :]
        planes = planes[..., 1:] + planes[..., :-1]
    return planes / 4 ** (len(TAPS) - 1)


def spare_spots(planes: np.ndarray, noise: np.ndarray, level: np.ndarray) -> None:
    """Where the input has a significant compact peak, take out of `noise` the spot that fits it best.

    All are (N, 1, H, W), but `level` is at half size. It is that of white noise as strong at the scale of a spot.
    """
    margin, (height, width) = REACH + SURROUND, planes.shape[2:]
    if min(height, width) <= 2 * margin:
        return
    seen, removed, power = _matched(planes[:, 0]), _matched(noise[:, 0]), float(TAPS @ TAPS)
    clean = seen - removed

    def moved(array: np.ndarray, down: int, across: int) -> np.ndarray:
        top, left = SURROUND + down, SURROUND + across
        return array[:, top : top + height - 2 * margin, left : left + width - 2 * margin]

    # The brightest pair of opposite neighbours is the background, so that an edge or a line is no peak.
    pairs = [moved(clean, y, x) + moved(clean, -y, -x) for y, x in ((0, 4), (4, 0), (3, 3), (3, -3))]
    excess = moved(seen, 0, 0) - np.maximum.reduce(pairs) / 2
    deviation = power * level[:, 0].repeat(2, 1).repeat(2, 2)[:, margin : height - margin, margin : width - margin]
    frame, row, column = np.nonzero(excess > SIGNIFICANT[0] * deviation)
    excess, deviation = excess[frame, row, column], deviation[frame, row, column]
    row, column = row + SURROUND, column + SURROUND
    lost = removed[frame, row, column]
    shares = np.interp(excess / deviation, SIGNIFICANT, (0, 1)) * np.interp(lost / deviation, DIMMED, (0, 1))
    for y, x in ((0, 1), (1, -1), (1, 0), (1, 1)):
        centre = seen[frame, row, column]
        shares *= (centre > seen[frame, row + y, column + x]) & (centre >= seen[frame, row - y, column - x])
    heights = shares * lost / power**2
    frame, row, column, heights = (values[heights > 0, None, None] for values in (frame, row, column, heights))
    steps = np.arange(len(TAPS))
    np.subtract.at(noise[:, 0], (frame, row + steps[:, None], column + steps), heights * np.outer(TAPS, TAPS))
