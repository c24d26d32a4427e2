"""The long run, `make chaos`."""

import asyncio
import gc
import random
import signal
import sys
import tempfile
from pathlib import Path

import click
import uvloop

from tests.faults.checks import CHECKS, describe, violations
from tests.faults.figures import figures
from tests.faults.history import History
from tests.faults.plans import long_plan
from tests.faults.scenario import play


@click.command(context_settings={"show_default": True})
@click.option("--seed", type=int, help="For the load and the order of the faults. Default: a new one.")
@click.option("--faults", type=click.IntRange(0), default=1000, help="Go on until this many faults were injected.")
@click.option("--runs", type=click.IntRange(0), default=1_000_000, help="And until this many runs were decided.")
@click.option("--rate", type=click.IntRange(0, 5000), default=540, help="Runs a second, beside a fixed 90 or so.")
@click.option("--minutes", type=click.FloatRange(0), default=60, help="Stop injecting then, even short of the counts.")
@click.option("--outage", type=click.IntRange(10, 240), default=130, help="Seconds for which all brokers are down.")
@click.option(
    "--dir",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="A new folder for the logs and the history.",
)
@click.option("--check", type=click.Path(exists=True, dir_okay=False), help="Only check a history that you saved.")
def main(seed, faults, runs, rate, minutes, outage, folder, check):
    """Run Duecourse under faults, and check its promises against the history. Exits with 1 if one is broken."""
    gc.set_threshold(1_000_000)  # The history is millions of objects, and none of them is garbage.
    if check:
        history = History.load(check)
    else:
        seed = random.randrange(1_000_000) if seed is None else seed
        folder = _empty_folder(folder)
        click.echo(f"Seed {seed}. The logs and the history go to {folder}")
        history = uvloop.run(_play(long_plan(faults, runs, rate, outage, 60 * minutes), seed, folder))
    with history.noting_errors("counting the figures", click.echo):
        click.echo(figures(history))
    found = {}
    for each in CHECKS:  # The last one reports those that broke.
        with history.noting_errors(f"the check {each.__name__}", click.echo):
            found |= violations(history, [each])
    click.echo(describe(found) or f"All {len(CHECKS)} checks hold.")
    sys.exit(1 if found else 0)


def _empty_folder(folder):
    folder = folder or Path(tempfile.mkdtemp(prefix="duecourse-chaos-"))
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise click.BadParameter(f"{folder} is not empty", param_hint="--dir")
    return folder.absolute()


async def _play(plan, seed, folder):
    # The servers run in sessions of their own, so SIGTERM must clean up as Ctrl-C does.
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asyncio.current_task().cancel)
    try:
        return await play(plan, seed, folder, click.echo)
    except asyncio.CancelledError:
        raise click.Abort from None


if __name__ == "__main__":
    main()
