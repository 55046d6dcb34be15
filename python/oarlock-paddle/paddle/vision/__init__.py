"""Programs import this with their training code."""

from paddle.vision import transforms

__all__ = ["transforms"]
