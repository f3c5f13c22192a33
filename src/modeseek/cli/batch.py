"""Running an image command on one file, or on many whose outputs go to folders."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from modeseek.cli.voice import complain
from modeseek.io.output import check_ending, check_outputs, ending_of

if TYPE_CHECKING:
    from modeseek.io.picture import Picture

_NAME = "{name}"


class Destination(NamedTuple):
    """What an output option names: a file, a folder, or a pattern such as out/{name}.png."""

    path: Path | None
    endings: Collection[str]
    name_in_folder: Callable[[Path], str]
    """Gives an input's pattern, if `path` is a folder."""


def run_on_images(
    sources: Sequence[Path],
    destinations: Mapping[str, Destination],
    job: Callable[[Path, Picture, dict[str, Path]], None],
) -> None:
    """Check every output, then call ``job(source, picture, outputs)`` on each input.

    One bad file among several is reported, and does not stop the rest.
    """
    from modeseek.io.images import read_image

    wanted = {kind: (place, place.path) for kind, place in destinations.items() if place.path}
    plans: list[dict[str, Path]] = [{} for _ in sources]
    folders = set()
    for kind, (place, path) in wanted.items():
        is_folder = _NAME not in str(path) and (path.is_dir() or not path.suffix)
        if len(sources) > 1 and not is_folder and _NAME not in path.name:
            raise ValueError(
                f"Several inputs cannot all go to {path}. Give a folder, or a pattern such as "
                f"out/{_NAME}{path.suffix}."
            )
        for source, plan in zip(sources, plans, strict=True):
            pattern = path / place.name_in_folder(source) if is_folder else path
            stem = source.name[: len(source.name) - len(ending_of(source))]
            plan[kind] = pattern.with_name(pattern.name.replace(_NAME, stem))
            check_ending(plan[kind], place.endings)
        if is_folder or _NAME in path.name:
            folders.add(path if is_folder else path.parent)

    n_failed = 0
    with making(folders):
        check_outputs([path for plan in plans for path in plan.values()], sources)
        for source, plan in zip(sources, plans, strict=True):
            try:
                picture = read_image(source)
                if picture.mask is not None and not picture.mask.any():
                    raise ValueError(
                        f"{source} holds no data: every pixel is nodata or transparent."
                    )
                job(source, picture, plan)
            except ValueError as error:
                if len(sources) == 1:
                    raise
                complain(str(error) if str(source) in str(error) else f"{source}: {error}")
                n_failed += 1
        if n_failed:
            raise ValueError(f"{n_failed} of {len(sources)} inputs failed.")


@contextlib.contextmanager
def making(folders: Collection[Path]) -> Iterator[None]:
    """Make the folders that are missing, and remove those again in which nothing was written."""
    missing = {part for f in folders for part in (f, *f.parents) if not part.exists()}
    try:
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        for folder in sorted(missing, reverse=True):
            with contextlib.suppress(OSError):
                folder.rmdir()
