"""Says why a name of the real Paddle is not here."""

import sys
from collections.abc import Callable
from typing import NoReturn


def explanation(name: str) -> str:
    return (
        f"{name} is not available: this `paddle` is Oarlock, for inference only. "
        "For anything else, uninstall oarlock-paddle and install paddlepaddle."
    )


class TrainingOnly:
    """A class that programs import or subclass, but create only to train."""

    def __init__(self, *_args: object, **_kwargs: object) -> None:
        ours = next(base for base in type(self).__mro__ if base.__module__.partition(".")[0] == "paddle")
        raise NotImplementedError(explanation(f"{ours.__module__}.{ours.__name__}"))


class _LastFinder:
    """Is asked for a module after every other finder has failed."""

    @staticmethod
    def find_spec(fullname: str, path: object = None, target: object = None) -> None:
        if fullname.startswith("paddle."):
            raise ModuleNotFoundError(explanation(fullname))


def _refuse_attributes(module_name: str) -> Callable[[str], NoReturn]:
    def refuse(name: str) -> NoReturn:
        raise AttributeError(explanation(f"{module_name}.{name}"))

    return refuse


def explain_missing_names() -> None:
    """Cover `paddle.x`, `import paddle.x` and `from paddle import x`, in every module of the package."""
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "paddle":
            vars(module)["__getattr__"] = _refuse_attributes(name)
            # A failed `from` import asks the finders only if the module is a package.
            vars(module).setdefault("__path__", [])
    sys.meta_path.append(_LastFinder())
