"""Programs import this with their training code."""

from paddle.nn import functional

__all__ = ["functional"]
