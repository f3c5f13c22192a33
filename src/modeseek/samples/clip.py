"""A short generated video to try tracking on."""

import numpy as np
from numpy.typing import NDArray

_N_FRAMES, _HEIGHT, _WIDTH = 120, 240, 400
_PILLAR = slice(170, 240)


def make_clip() -> tuple[NDArray[np.uint8], tuple[float, float, float, float]]:
    """Film a beach ball that bounces towards the camera and passes behind a pillar.

    Returns
    -------
    frames : ndarray of shape (120, 240, 400, 3)
        8-bit RGB frames, meant for 30 a second.
    first_box : tuple of float
        The ball's (x, y, width, height) in the first frame.
    """
    rows, columns = np.mgrid[:_HEIGHT, :_WIDTH] + 0.5
    hills = rows > 120 + 14 * np.sin(columns / 45) + 6 * np.sin(columns / 17)
    scene = np.where(hills[..., None], (86.0, 140, 84), (150.0, 190, 228))
    scene[_HEIGHT - 50 :] = 196, 178, 136
    scene[:, _PILLAR] = 112, 108, 116
    scene += np.random.default_rng(0).normal(0, 5, (_HEIGHT, _WIDTH, 1))
    panels = np.array([(222, 48, 44), (250, 208, 50), (36, 72, 190)])

    frames = np.repeat(scene.astype(np.uint8)[None], _N_FRAMES, axis=0)
    boxes = []
    for frame, time in zip(frames, np.linspace(0, 1, _N_FRAMES).tolist(), strict=True):
        radius = 18 + 8 * time
        x, y = 40 + 320 * time, 205 - radius - 80 * abs(np.cos(3 * np.pi * time))
        ball = (columns - x) ** 2 + (rows - y) ** 2 < radius**2
        ball[:, _PILLAR] = False
        turn = np.arctan2(rows[ball] - y, columns[ball] - x) - 1.5 * time
        frame[ball] = panels[np.floor(turn * 3 / np.pi).astype(int) % 3]
        boxes.append((x - radius, float(y - radius), 2 * radius, 2 * radius))
    return frames, boxes[0]
