"""All that touches faust.

On import faust takes `-L`, `--loop` and `--datadir` from the command line, and reads variables named `FAUST_…` and
`F_…`. They are not meant for it, and some replace the process's event loop, so it is first imported without them.
"""

import importlib
import os
import sys


def _import_faust_alone() -> None:
    arguments = sys.argv
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith(("FAUST_", "F_"))}
    sys.argv = arguments[:1]
    try:
        importlib.import_module("faust.types._env")
    finally:
        sys.argv = arguments
        os.environ.update(hidden)


_import_faust_alone()
