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
from modeseek.runtime.vector import LANES, Singles, aligned_zeros, bits, count, lane_numbers, load

# Small windows are worth keeping abreast for longer, as slots cost the same whatever the size.
_SMALL_REACH, _STEPS_IF_SMALL, _STEPS_IF_LARGE = 5.0**2, 2, 1


class Results(NamedTuple):
    """Arrays with a column for each pixel."""

    starts: Singles  # A pixel whose value is NaN here does not climb.
    units: Floats  # What a change of 1 in each of the grid's bands comes to.
    ends: Singles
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
        pixel, following, every = start, start, lane_numbers() >= 0
        origin = waiting = busy = n_steps = 0
        while following < stop or waiting or busy:
            if following < stop and not waiting:
                pixel = following
                row, column = divmod(pixel, scene.width)
                following = min(pixel + min(LANES, scene.width - column), stop)
                origin = begin_abreast(kind, scene, abreast, row, column)
                for lane in range(following - pixel):
                    sums[lane] = results.starts[0, pixel + lane]
                going = (lane_numbers() < following - pixel) & (load(sums, 0) == load(sums, 0))
                for _ in range(n_abreast):
                    if bits(going):
                        n_steps += count(going)
                        sum_abreast(kind, scene, abreast, going, origin, sums)
                        going = move(kind, scene, stopping, abreast, sums, going)
                _record(kind, scene, results, abreast, origin, range(pixel, following))
                waiting = bits(going)
            elif waiting and busy != (1 << LANES) - 1:
                lane, waiting = first_lane(waiting), waiting & (waiting - 1)
                slot, busy = first_lane(~busy), busy | (busy + 1)
                pixels[slot], slots.origins[slot] = pixel + lane, origin + lane
                for field in range(0, VALUES + len(kind.bands) * LANES, LANES):
                    slots.state[np.uint64(field + slot)] = read(abreast, field + lane)
            else:
                sum_in_strips(kind, scene, slots, busy, sums)
                ended = busy & ~bits(move(kind, scene, stopping, slots.state, sums, every))
                busy &= ~ended
                while ended:
                    slot, ended = first_lane(ended), ended & (ended - 1)
                    n_steps += int(slots.state[AGE + slot]) - n_abreast
                    own = range(pixels[slot], pixels[slot] + 1)
                    _record(kind, scene, results, slots.state[slot:], slots.origins[slot], own)
        return n_steps

    # Numba names its cache files and symbols after the function.
    climb.__qualname__ = "_".join(map(str, ("climb", len(kind.bands), *kind[1:])))
    return jit(climb)


@jit(inline=True)
def _record(
    kind: Kind, scene: Scene, results: Results, state: Singles, origin: int, pixels: range
) -> None:
    """Write down where the paths in a state's first lanes are, which began at a run of pixels."""
    (starts, units, ends, shifts), line = results, scene.grid.shape[2]
    for band in range(len(kind.bands)):
        for lane in range(pixels.stop - pixels.start):
            pixel, cell = np.uint64(pixels.start + lane), np.uint64(origin + band * line + lane)
            change = read(state, VALUES + band * LANES + lane) - scene.grid.flat[cell]
            ends[band, pixel] = starts[band, pixel] + change * units[band]
    for axis in range(len(shifts)):
        field = (3 - len(shifts) + axis) * LANES
        for lane in range(pixels.stop - pixels.start):
            shifts[axis, pixels.start + lane] = read(state, field + lane)
