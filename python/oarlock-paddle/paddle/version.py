"""The release of Paddle that Oarlock stands in for."""

import oarlock

full_version: str = oarlock.get_version().split()[1]
major, minor, patch = full_version.split(".")


def cuda() -> str:
    """Return what Paddle's CPU build does."""
    return "False"


cudnn = cuda
