"""`kernel`, `slurm` and `simulate`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._call import call
from ._result import Record, Result
from ._types import Data, Floats, Network, Path, Precision, Reading

if TYPE_CHECKING:
    from typing_extensions import Unpack

Kind: TypeAlias = Literal["nngp", "ntk"]
Simd: TypeAlias = Literal["scalar", "neon", "avx2", "avx512"]


class Kernel(Result):
    """A network's covariance at infinite width, or its tangent kernel. `numpy.asarray` gives its ``matrix``.

    Attributes
    ----------
    matrix
        Its rows and columns are indexed ``site * inputs + input``. A shard and a dry run have none.
    std_error
        The largest of any entry. It is 0 unless a layer, such as max pooling, had to be sampled.
    path, simd, path_reason
        The engine that ran, and its instructions or the reason for the plain one.
    tiles
        With a store, the counts of its tiles.
    estimate
        From a dry run, the time, memory and disk space.
    """

    matrix: NDArray[np.floating[Any]]
    shape: tuple[int, int]
    kind: Kind
    layer: int
    precision: Precision
    std_error: float
    path: str
    simd: str
    path_reason: str
    features: int
    tiles: Record
    estimate: Record

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if "matrix" not in self:
            raise ValueError("this result has no matrix: it is from a `shard`, a `dry_run`, or a store beyond memory")
        return np.array(self.matrix, dtype) if copy else np.asarray(self.matrix, dtype)


def kernel(
    arch: Network,
    x: Data,
    x2: Data | None = None,
    *,
    width: int | None = None,
    kind: Kind | None = None,
    features: int | None = None,
    layer: int | None = None,
    precision: Precision | None = None,
    simd: Simd | None = None,
    plain: bool | None = None,
    out: Path | None = None,
    store: Path | None = None,
    tile_size: int | None = None,
    shard: tuple[int, int] | str | None = None,
    dry_run: bool | None = None,
    **options: Unpack[Reading],
) -> Kernel:
    """The kernel of the infinitely wide network.

    Parameters
    ----------
    x, x2
        The inputs of the rows and of the columns, as (inputs, channels, *sites). By default both are ``x``.
    kind
        ``"nngp"``, the default, is the covariance of the outputs. ``"ntk"`` is the neural tangent kernel.
    features
        Estimate it from wide random networks with this many channels between them, in time linear in the inputs. 0
        forbids that. By default it is done only if a sampled kernel would take over an hour.
    layer
        The `Conv` or `Dense` stage whose kernel is wanted, from 1. The default is the last.
    precision
        The type that the kernel is computed and returned in. The default is ``"f64"``.
    simd, plain
        Use no wider instructions than these, or use the plain recursion in place of the tuned engine.
    out
        A ``.npy`` file for the matrix.
    store, tile_size
        A folder that keeps finished tiles, so that a later call computes only the others, and the side of its tiles.
    shard
        Compute only share I of N of the store's tiles, with I from 0.
    dry_run
        Only estimate the cost.

    Examples
    --------
    >>> import numpy as np, bnn
    >>> images = np.random.default_rng(0).normal(size=(5, 1, 8, 8))
    >>> np.asarray(bnn.kernel("digits", images, images[:2])).shape
    (5, 2)
    """
    return Kernel(call("kernel", locals()))


class Jobs(Result):
    """The Slurm scripts that were written, and the numbers of the jobs if they were submitted."""

    tasks: int
    tiles: int
    array_script: str
    merge_script: str
    submit_script: str
    array_job: int | None
    merge_job: int | None


def launcher() -> list[str]:
    """The words that start this installation's command line."""
    return [sys.executable, "-m", "bnn"]


def slurm(
    arch: Network,
    x: Data,
    x2: Data | None = None,
    *,
    store: Path,
    tasks: int,
    out: Path | None = None,
    submit: bool | None = None,
    scripts: Path | None = None,
    cpus: int | None = None,
    time: int | str | None = None,
    memory: int | str | None = None,
    partition: str | None = None,
    account: str | None = None,
    job_name: str | None = None,
    max_array_size: int | None = None,
    width: int | None = None,
    kind: Kind | None = None,
    features: int | None = None,
    layer: int | None = None,
    precision: Precision | None = None,
    simd: Simd | None = None,
    plain: bool | None = None,
    tile_size: int | None = None,
    **options: Unpack[Reading],
) -> Jobs:
    """Write the Slurm jobs that compute a `kernel`, and with ``submit`` submit them.

    Arrays and architectures that are not files are saved beside the scripts. The jobs run this Python, which every node
    must see. Once they are done, `kernel` with the same ``store`` returns the matrix.

    Parameters
    ----------
    store, tasks
        The folder of the tiles, and the tasks of the job array that share them.
    out
        A ``.npy`` file that the merge job writes.
    scripts
        The folder for the scripts and the logs. The default is ``slurm``, in the store.
    cpus, time, memory, partition, account, job_name
        For each task, as ``sbatch`` takes them, such as ``time="4:00:00"`` and ``memory="4G"``.
    max_array_size
        The cluster's MaxArraySize.

    Examples
    --------
    >>> import tempfile, numpy as np, bnn
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     bnn.slurm("dense", np.eye(8), store=folder, tasks=3, tile_size=4).tiles
    3
    """
    return Jobs(call("slurm", {**locals(), "program": launcher()}))


class Simulation(Result):
    """The ``mean`` and the ``variance`` of the last kernel over finite networks, each with its standard error.

    Attributes
    ----------
    kernels
        With ``keep_kernels``, every network's last kernel, as (draws, rows, columns).
    outputs
        With ``keep_outputs``, every network's output, as (draws, inputs, channels, *sites).
    """

    draws: int
    width: int
    shape: tuple[int, int]
    mean: Floats
    std_error: Floats
    variance: Floats
    variance_std_error: Floats
    kernels: Floats
    outputs: Floats


def simulate(
    arch: Network,
    x: Data,
    *,
    draws: int,
    width: int | None = None,
    space: Literal["kernel", "weight"] | None = None,
    keep_kernels: bool | None = None,
    keep_outputs: bool | None = None,
    out: Path | None = None,
    outputs: Path | None = None,
    **options: Unpack[Reading],
) -> Simulation:
    """Draw finite networks from the prior.

    Parameters
    ----------
    draws
        The number of networks, 2 or more.
    space
        Both give the same law. ``"kernel"``, the default, suits wide networks, and ``"weight"`` many inputs.
    keep_kernels, keep_outputs
        Return each network's last kernel, or its output.
    out, outputs
        ``.npy`` files for those two arrays.

    Examples
    --------
    >>> import numpy as np, bnn
    >>> bnn.simulate("dense", np.eye(8)[:3], draws=100, width=16, keep_kernels=True).kernels.shape
    (100, 3, 3)
    """
    return Simulation(call("simulate", locals()))
