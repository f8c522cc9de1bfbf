"""Settings files: TOML tables that change the fields of settings dataclasses."""

import dataclasses
import difflib
import math
import tomllib
import types
import typing
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar

from spikemot_snn.errors import InputError
from spikemot_snn.files import PathLike

Settings = TypeVar("Settings")
Table = Mapping[str, Any]

TABLES = ("train", "network", "tracker", "detector", "track", "sweep")
"""One file may serve every command, each of which reads its own tables."""
_WORDS = {int: "a whole number", float: "a number", bool: "true or false", str: "text in quotes"}


def read_config(path: PathLike | None, tables: Collection[str] = TABLES) -> dict[str, Any]:
    """A file's tables, which must be among `tables`. No file gives none."""
    if path is None:
        return {}
    try:
        config = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from None
    check_tables(config, tables, str(path))
    return config


def check_tables(config: Table, tables: Collection[str], where: str) -> None:
    """Refuse what would otherwise be ignored."""
    for name, value in config.items():
        if name not in tables or not isinstance(value, Mapping):
            raise InputError(f"{where} has {name}, which is not one of the tables [{'], ['.join(tables)}]")


def changed(settings: Settings, values: Table, table: str) -> Settings:
    """A copy of a settings dataclass with a table's values, each checked against its field's type."""
    hints, changes = typing.get_type_hints(type(settings)), {}
    for name, value in values.items():
        if name not in hints:
            close = difflib.get_close_matches(name, hints, 1)
            advice = f"did you mean {close[0]}?" if close else f"it has {', '.join(hints)}"
            raise InputError(f"[{table}] has no setting {name}; {advice}")
        if dataclasses.is_dataclass(hints[name]) and isinstance(value, Mapping):
            changes[name] = changed(getattr(settings, name), value, f"{table}.{name}")
        else:
            changes[name] = _typed(value, hints[name], f"{name} in [{table}]")
    return dataclasses.replace(settings, **changes)  # type: ignore[type-var]


def _typed(value: Any, hint: Any, what: str) -> Any:
    if isinstance(hint, types.UnionType):  # `X | None`
        return None if value is None else _typed(value, typing.get_args(hint)[0], what)
    if typing.get_origin(hint) is tuple:
        if not isinstance(value, list | tuple):
            raise InputError(f"{what} must be a list in square brackets, not {value!r}")
        return tuple(_typed(item, typing.get_args(hint)[0], f"each of {what}") for item in value)
    if hint is float and type(value) in (int, float) and not math.isnan(value):
        return float(value)
    if hint is int and type(value) is float and value.is_integer():
        return int(value)
    if hint is float or type(value) is not hint:
        raise InputError(f"{what} must be {_WORDS.get(hint, 'a table')}, not {value!r}")
    return value
