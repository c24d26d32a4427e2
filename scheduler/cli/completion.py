"""`duecourse completion`."""

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

_SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}


@click.command()
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that completes commands, options and names.

    \b
      eval "$(duecourse completion bash)"     # in ~/.bashrc
      eval "$(duecourse completion zsh)"      # in ~/.zshrc
      duecourse completion fish | source      # in ~/.config/fish/config.fish
    """
    click.echo(_SHELLS[shell](ctx.find_root().command, {}, "duecourse", "_DUECOURSE_COMPLETE").source())
