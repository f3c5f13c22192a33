"""The one decorator that compiles our kernels."""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, overload

import numba
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Only rewrites that keep NaN, infinity and the order of sums: explicit vectors need no more.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "nsz"}}
_PACKAGE = Path(__file__).parent.parent


@functools.cache
def _digest(folder: Path) -> bytes:
    sources = sorted(folder.rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).digest()


class _PackageCache(FunctionCache):
    """A cache that goes stale with any source that the kernel may have compiled in.

    Numba's own watches only the kernel's file, and misses edits to helpers elsewhere.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        folders = (
            Path(function.__code__.co_filename).parent,
            _PACKAGE / "core",
            _PACKAGE / "runtime",
        )
        self._cache_file._source_stamp = tuple(map(_digest, folders))


@overload
def jit(function: Function, /) -> Function: ...
@overload
def jit(*, inline: bool) -> Callable[[Function], Function]: ...
def jit(function: Any = None, /, *, inline: bool = False) -> Any:
    """Compile a function on first use.

    ``@jit`` makes a kernel for Python to call. It is cached on disk and releases the GIL.

    ``@jit(inline=True)`` makes a helper that is compiled into its callers, and stays plain Python
    otherwise. Helpers do no reference counting, which is what makes arrays free to pass around in
    hot loops; in return they may neither allocate nor return an array.
    """
    if function is None:
        return functools.partial(jit, inline=inline)
    if inline:
        return register_jitable(forceinline=True, _nrt=False, **_OPTIONS)(function)
    kernel = numba.njit(nogil=True, _nrt=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # Nowhere to write: compile in each process instead.
        kernel._cache = _PackageCache(function)
    return kernel
