"""The `labkit` command. Each subcommand has a module."""

import argparse
from collections.abc import Sequence

from labkit.cli import check, doctor, lab, run, runs


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser = argparse.ArgumentParser(
        prog="labkit", description="See and steer training in Jupyter. Start with: labkit lab"
    )
    parser.add_argument("--version", action="version", version=doctor.version_line())
    commands = parser.add_subparsers(dest="command", required=True)
    for module in (lab, run, runs, check, doctor):
        module.add_command(commands)
    options, unknown = parser.parse_known_args(arguments)
    if "passed_on" in options:
        options.passed_on = unknown
    elif unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    return options.act(options)
