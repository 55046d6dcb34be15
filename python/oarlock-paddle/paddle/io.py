"""The classes that programs import with their training code."""

from paddle._missing import TrainingOnly


class Dataset:
    """Only a base class."""


class Sampler(TrainingOnly):
    pass


class BatchSampler(Sampler):
    pass


class DistributedBatchSampler(BatchSampler):
    pass


class DataLoader(TrainingOnly):
    pass
