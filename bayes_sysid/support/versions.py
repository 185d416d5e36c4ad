"""The installed versions that a result depends on."""

import platform
from contextlib import suppress
from importlib import metadata

_PACKAGES = ("bayes-sysid", "numpy", "scipy", "numba", "pymc", "pytensor", "nutpie", "arviz")


def versions() -> dict[str, str]:
    found = {}
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found | {"python": platform.python_version()}
