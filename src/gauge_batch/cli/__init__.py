"""The `gauge-batch` command. Each subcommand parses, calls and prints, and imports what it needs late."""

import click

from gauge_batch.cli import catalogues, planning, tools
from gauge_batch.cli.common import Commands
from gauge_batch.schema.version import __version__


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="gauge-batch")
def main() -> None:
    """Rank GPU configurations for a sheet of LLM training and serving scenarios.

    Exit status: 0 when every row was understood; 1 when some were refused and the rest were done; 2 when the
    file or the call is unusable.
    """


for command in (
    planning.plan, planning.estimate, planning.explain, planning.check, catalogues.init, catalogues.models,
    catalogues.gpus, tools.validate, tools.diff, tools.serve,
):  # fmt: skip
    main.add_command(command)
