"""`python -m scheduler.localstack.conda PREFIX DOWNLOADS SPEC...` installs packages from conda-forge.

It is a process of its own because the installer's native threads cannot be interrupted.
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def install(prefix: Path, downloads: Path, specs: list[str]) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)


def main() -> None:
    prefix, downloads, *specs = sys.argv[1:]
    status = 0
    try:
        asyncio.run(install(Path(prefix), Path(downloads), specs))
    except Exception as error:  # rattler's errors share no narrower base
        print("duecourse:", *str(error).split(), file=sys.stderr, flush=True)
        status = 1
    os._exit(status)  # its threads can crash an interpreter that is shutting down


if __name__ == "__main__":
    main()
