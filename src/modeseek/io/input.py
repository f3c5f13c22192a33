"""What every reader does first and last: look at the file, and put failures in plain words."""

import contextlib
from collections.abc import Iterator
from pathlib import Path


class RefusalError(ValueError):
    """A reader's own objection to a file, worded to follow "Cannot read NAME: "."""


@contextlib.contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever goes wrong in reading `path` as a `kind` into a ValueError that names it."""
    try:
        if path.is_dir():
            raise RefusalError(f"it is a folder, not {kind}.")
        if path.is_file() and path.stat().st_size == 0:
            raise RefusalError("it is empty.")
        yield
    except RefusalError as refusal:
        raise ValueError(f"Cannot read {path}: {refusal}") from None
    except FileNotFoundError:
        raise ValueError(f"Cannot read {path}: there is no such file.") from None
    except (PermissionError, MemoryError, ModuleNotFoundError):
        raise
    except Exception as error:  # Decoders raise every type there is on damaged bytes.
        detail = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise ValueError(f"Cannot read {path}: it is damaged, or not {kind} ({detail}).") from error
