"""`labkit check`: the names that a MindSpore program needs and labkit lacks."""

import argparse
from pathlib import Path
from typing import Any

from labkit import compat


def add_command(commands: Any) -> None:
    parser = commands.add_parser("check", help="list the MindSpore names that labkit lacks")
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a script, notebook or folder")
    parser.set_defaults(act=lambda options: _check(parser, options.paths))


def _check(parser: argparse.ArgumentParser, paths: list[str]) -> int:
    for path in paths:
        if not Path(path).expanduser().exists():
            parser.error(f"there is no file or folder {path}")
    findings = [finding for path in paths for finding in compat.check(path)]
    for finding in findings:
        print(finding)
    lacking = {finding.name for finding in findings} - {""}
    unread = sum(not finding.name for finding in findings)
    summary = (
        f"labkit lacks {len(lacking)} name(s)." if lacking else "No MindSpore name is missing."
    )
    print(summary + f" {unread} file(s) or cell(s) could not be read." * bool(unread))
    return int(bool(findings))
