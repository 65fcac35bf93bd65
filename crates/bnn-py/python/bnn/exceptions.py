"""The kinds of warning, for `warnings.filterwarnings`. Bad input is a plain `ValueError`.

>>> import warnings, bnn
>>> with warnings.catch_warnings():
...     warnings.simplefilter("error", bnn.exceptions.UntrustedWarning)  # stop a sweep at a doubtful number
"""


class BnnWarning(UserWarning):
    """A reason to doubt a result, or to look at it twice. The result's ``warnings`` has the same text."""


class UntrustedWarning(BnnWarning):
    """A rate, a probability or a width failed a check, or its search did not finish."""


class NotConvergedWarning(BnnWarning):
    """A sampler or a solver stopped short, or its diagnostics are poor."""


class RoundingWarning(BnnWarning):
    """Rounding, single precision or jitter may have moved the result."""


class SampledKernelWarning(BnnWarning):
    """The kernel is sampled, and the stated errors leave that out."""


class TargetSizeWarning(BnnWarning):
    """The targets are not of a size that the prior expects."""


class NoiseAtEdgeWarning(BnnWarning):
    """The evidence was still rising at an end of the range of noise variances."""


class LeftOutWarning(BnnWarning):
    """A part of the result is missing, for want of time or memory or because it is not defined."""


class FileWarning(BnnWarning):
    """Data or weights may not have been read as they were meant."""


class UnsavedWarning(BnnWarning):
    """A file could not be written. The result is returned all the same."""
