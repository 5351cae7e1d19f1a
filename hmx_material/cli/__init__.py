"""The `hmx` command. Each subcommand imports what it needs, so that a solve never loads torch."""

from hmx_material.cli.main import main

__all__ = ["main"]
