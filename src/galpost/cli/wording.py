"""The library's messages as a user of the command reads them."""

import ast
import re
from collections.abc import Iterator, Mapping
from typing import Any

_SETTING = re.compile(r"`(\w+)(?:=([^`]+))?`")


def for_command(message: str, options: Mapping[str, str]) -> str:
    """Spell each keyword in backticks as its option, with its value if it has one.

    >>> for_command("Give `bands=['i', 'g']`.", {"bands": "--band"})
    'Give --band i --band g.'
    """

    def spelled(match: re.Match[str]) -> str:
        option, text = options.get(match[1]), match[2]
        if option is None or text is None:
            return option or match[0]
        try:
            value = ast.literal_eval(text)
        except (ValueError, SyntaxError):  # a placeholder, such as NAME
            value = text
        if isinstance(value, dict):
            value = [f"{key}={item}" for key, item in value.items()]
        items = value if isinstance(value, list) else [value]
        return " ".join(option if item is True else f"{option} {item}" for item in items)

    return _SETTING.sub(spelled, message)


def option_names(command: Any) -> Iterator[tuple[str, str]]:
    """Yield each keyword and its option, for a Click command and all those below it."""
    for parameter in command.params:
        if parameter.opts[0].startswith("--"):
            yield parameter.name, parameter.opts[0]
    for child in getattr(command, "commands", {}).values():
        yield from option_names(child)
