"""Libraries that only some features need."""

import importlib
from types import ModuleType


class DeviceError(RuntimeError):
    """A GPU gave a bound that does not hold."""


def require(module: str, extra: str) -> ModuleType:
    """Import a module, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'This needs {error.name}. In handful\'s source folder, run: pip install ".[{extra}]"'
        ) from error
