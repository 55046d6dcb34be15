"""The classes that programs import with their training code."""

from paddle._missing import TrainingOnly


class Compose(TrainingOnly):
    pass


class ColorJitter(TrainingOnly):
    pass
