"""The library's messages as a user of the command reads them."""

import ast
import re
from collections.abc import Mapping, Sequence
from typing import Any

_SETTING = re.compile(r"`(\w+)(?:=([^`]+))?`")
_running: dict[str, Any] = {}


def spell_for(command: Any, words: Sequence[str]) -> None:
    """Take the options of the command that the words choose, since one keyword may be spelled two ways."""
    for word in words:
        command = getattr(command, "commands", {}).get(word, command)
    _running.clear()
    _running.update({option.name: option for option in command.params if option.opts[0].startswith("--")})


def for_command(message: str, options: Mapping[str, Any] = _running) -> str:
    """Spell each keyword in backticks as its option: `bands=['i', 'g']` becomes --band i --band g."""

    def spelled(match: re.Match[str]) -> str:
        if (option := options.get(match[1])) is None:
            return match[0]
        name = str(option.opts[0])
        try:
            value = ast.literal_eval(match[2] or "True")
        except (ValueError, SyntaxError):  # a placeholder, such as NAME
            return f"{name} {match[2]}"
        if isinstance(value, bool):
            return name if value else next(iter(option.secondary_opts), f"no {name}")
        if isinstance(value, dict):
            value = [f"{key}={_joined(item, ':')}" for key, item in value.items()]
        items = value if option.multiple and isinstance(value, list) else [value]
        return " ".join(f"{name} {_joined(item, ' ' if option.nargs > 1 else ',')}" for item in items)

    return _SETTING.sub(spelled, message)


def _joined(value: Any, separator: str) -> str:
    return separator.join(map(str, value)) if isinstance(value, list | tuple) else str(value)
