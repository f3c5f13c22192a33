"""Libraries that only some formats need."""

import importlib
from types import ModuleType


def require(module: str, purpose: str) -> ModuleType:
    """Import an optional library, or say in one line how to get it.

    `purpose` starts the message: ``require("av", "Reading video")``.
    """
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        message = f"{purpose} needs the package {package}. Install it with: pip install {package}"
        raise ModuleNotFoundError(message, name=package) from error
