"""The ``bnn`` command, which is also ``python -m bnn``."""

import signal
import sys

from . import _native
from ._kernels import launcher


def main() -> int:
    """Run the command line, and return its exit status."""
    # The command handles Ctrl-C itself. Python's handler would raise KeyboardInterrupt after it as well.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main(["bnn", *sys.argv[1:]], launcher())


if __name__ == "__main__":
    sys.exit(main())
