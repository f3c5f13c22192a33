"""The filter's compiled loop.

Pixels set out abreast, ``LANES`` at a time. Paths that are still going after a few steps have
drifted apart, so each then takes a slot, which it gives up to the next when it ends.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from modeseek.core.arrays import Floats, Indices
from modeseek.core.stopping import Stopping
from modeseek.image.abreast import begin_abreast, sum_abreast
from modeseek.image.strips import Slots, new_slots, sum_in_strips
from modeseek.image.window import AGE, SUM_VALUES, VALUES, Kind, Scene, move, read
from modeseek.runtime.jit import jit
from modeseek.runtime.lanes import first_lane
from modeseek.runtime.vector import LANES, Singles, aligned_zeros, bits, lane_numbers, load

# Small windows are worth keeping abreast for longer, as slots cost the same whatever the size.
_SMALL_REACH, _STEPS_IF_SMALL, _STEPS_IF_LARGE = 7.0**2, 5, 2


class Results(NamedTuple):
    """Arrays with a column for each pixel. A pixel whose value is NaN does not climb."""

    values: Singles  # Each path's change is added to these,
    units: Floats  # in these units for each band.
    shifts: Singles


class Room(NamedTuple):
    """One thread's working space."""

    abreast: Singles
    slots: Slots
    pixels: Indices  # The one that each slot started from.
    sums: Singles


def new_room(n_bands: int, depth: int) -> Room:
    """Allocate the space for one call of the loop."""
    slots, sums = new_slots(n_bands, depth), aligned_zeros((SUM_VALUES + n_bands * LANES,))
    return Room(aligned_zeros(slots.state.shape), slots, np.zeros(LANES, np.int64), sums)


@functools.cache
def compile_climb(kind: Kind) -> Callable[..., int]:
    """Return the loop for one kind of window."""

    def climb(
        scene: Scene, stopping: Stopping, results: Results, room: Room, start: int, stop: int
    ) -> int:
        """Climb from a range of pixels, and count the steps."""
        abreast, slots, pixels, sums = room
        n_abreast = _STEPS_IF_SMALL if scene.spatial_reach < _SMALL_REACH else _STEPS_IF_LARGE
        pixel = following = start
        origin = waiting = busy = n_steps = 0
        while following < stop or waiting or busy:
            if following < stop and not waiting:
                pixel = following
                row, column = divmod(pixel, scene.width)
                following = min(pixel + min(LANES, scene.width - column), stop)
                origin = begin_abreast(kind, scene, abreast, row, column)
                own = load(results.values, pixel)
                going = (lane_numbers() < following - pixel) & (own == own)
                for _ in range(n_abreast):
                    if not bits(going):
                        break
                    sum_abreast(kind, scene, abreast, going, origin, sums)
                    ends = move(kind, scene, stopping, abreast, sums)
                    ended, going = bits(going & ends), going & ~ends
                    while ended:
                        lane, ended = first_lane(ended), ended & (ended - 1)
                        n_steps += _finish(
                            kind, scene, results, abreast[lane:], origin + lane, pixel + lane
                        )
                waiting = bits(going)
            elif waiting and busy != (1 << LANES) - 1:
                lane, waiting = first_lane(waiting), waiting & (waiting - 1)
                slot, busy = first_lane(~busy), busy | (busy + 1)
                pixels[slot], slots.origins[slot] = pixel + lane, origin + lane
                for field in range(0, VALUES + len(kind.bands) * LANES, LANES):
                    slots.state[np.uint64(field + slot)] = read(abreast, field + lane)
            else:
                sum_in_strips(kind, scene, slots, busy, sums)
                ended = busy & bits(move(kind, scene, stopping, slots.state, sums))
                busy &= ~ended
                while ended:
                    slot, ended = first_lane(ended), ended & (ended - 1)
                    n_steps += _finish(
                        kind, scene, results, slots.state[slot:], slots.origins[slot], pixels[slot]
                    )
        return n_steps

    # Numba names its cache files and symbols after the function.
    climb.__qualname__ = "_".join(map(str, ("climb", len(kind.bands), *kind[1:])))
    return jit(climb)


@jit(inline=True)
def _finish(
    kind: Kind, scene: Scene, results: Results, path: Singles, origin: int, pixel: int
) -> int:
    """Record the end of the path in a state's first lane, and return its steps."""
    (values, units, shifts), line = results, scene.grid.shape[2]
    for band in range(len(kind.bands)):
        change = (
            read(path, VALUES + band * LANES) - scene.grid.flat[np.uint64(origin + band * line)]
        )
        values[band, np.uint64(pixel)] += change * units[band]
    for axis in range(len(shifts)):
        shifts[axis, pixel] = read(path, (3 - len(shifts) + axis) * LANES)
    return int(read(path, AGE))
