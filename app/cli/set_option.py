"""The option `--set`, of every command that runs a microscope."""

from typing import Any

from typer import Option

from app.cli.terminal import parse_pairs


def set_option(meaning: str) -> Any:
    return Option("--set", metavar="KEY=VALUE", help=f"{meaning} It may be repeated.")


def given_settings(pairs: list[str] | None) -> dict[str, str]:
    from app.rigs.files import plain_key  # `--help` answers sooner without it

    return {plain_key(key): value for key, value in parse_pairs("--set", pairs).items()}
