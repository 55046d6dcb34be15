"""paddle.inference is Oarlock's own interface."""

from oarlock import *  # noqa: F403
from oarlock import __all__ as __all__
