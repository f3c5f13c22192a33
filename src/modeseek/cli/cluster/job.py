"""What ``modeseek cluster`` was asked to do, whether its table is read whole or in pieces."""

import contextlib
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from modeseek.cli.cluster.points import Columns
from modeseek.cli.options import parse_bandwidth
from modeseek.io.coordinates import find_position
from modeseek.io.output import STREAM, check_ending, ending_of, replacing
from modeseek.io.table import Table, unused_name
from modeseek.io.tables import TABLE_ENDINGS

_METRES = {"m": 1.0, "km": 1000.0, "mi": 1609.344}


class Job(NamedTuple):
    """The command's arguments. `options` are those that `find_modes` takes as they are."""

    source: Path
    output: Path | None
    modes: Path | None
    plot: Path | None
    columns: Sequence[str]
    weight: str | None
    metric: str
    bandwidth: str
    options: dict[str, Any]
    drafts: contextlib.ExitStack

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.output, self.modes, self.plot) if path and path != STREAM]

    def draft(self, path: Path) -> Path:
        """Return where to write an output. None appears until the whole job is done."""
        return path if path == STREAM else self.drafts.enter_context(replacing(path))

    def window(self, used: Columns) -> Any:
        """Return the bandwidth, in metres if it is a distance on Earth."""
        distance = re.fullmatch(r"([\d.]+) ?(m|km|mi)", self.bandwidth.lower())
        if distance and used.metric == "haversine":
            return parse_bandwidth(distance[1]) * _METRES[distance[2]]
        return parse_bandwidth(self.bandwidth)

    def place_of_position(self, used: Columns) -> list[int]:
        """Return which columns in use are latitude and longitude, if an output needs them."""
        if not any(ending_of(path) == ".geojson" for path in self.files):
            return []
        position = used.names if used.metric == "haversine" else find_position(used.names)
        if not position:
            raise ValueError("GeoJSON needs latitude and longitude among the columns in use.")
        return [used.names.index(name) for name in position]


def check_table_ending(path: Path | None) -> None:
    """Refuse an output that is neither standard output nor a format for rows."""
    check_ending(None if path == STREAM else path, (*TABLE_ENDINGS, ".geojson"))


def label_name(table: Table) -> str:
    """Name the new column."""
    name = unused_name("cluster", table.columns)
    if name != "cluster":
        warnings.warn(f"the table has a column cluster, so the new one is {name}.", stacklevel=2)
    return name
