"""Entry point of `python -m stresspipe`."""

import sys
from pathlib import Path

lazy from stresspipe.cli import main

if __name__ == "__main__":
    # `python -m` prepends the working directory to sys.path, where a file from a dataset could shadow a library.
    if sys.path and Path(sys.path[0]) == Path.cwd():
        del sys.path[0]
    main()
