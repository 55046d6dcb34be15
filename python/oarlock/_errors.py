"""The exceptions that the engine raises."""


class Error(ValueError, RuntimeError):
    """A model or an input is wrong. Paddle raises either base class, so handlers for both catch this."""


class UnsupportedError(Error, NotImplementedError):
    """The model or the request may be right, but Oarlock cannot run it."""


class ExhaustedError(Error, MemoryError):
    """Memory ran out, or the run would pass its memory limit."""


class StoppedError(Error):
    """The run was cancelled, or passed its time limit."""
