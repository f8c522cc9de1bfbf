"""A durable map with undo. Each step is one SQLite transaction, so it is either whole or absent after a crash."""

import json
import sqlite3
from pathlib import Path
from typing import Any

from spikemot_snn.errors import InputError

Key = tuple[str, int]  # a kind of item, and its number
Changes = dict[Key, Any]  # new values; None deletes

VERSION = 1
_UNDO_STEPS = 1000
_SCHEMA = f"""
CREATE TABLE items (kind TEXT, number INTEGER, value TEXT, PRIMARY KEY (kind, number)) WITHOUT ROWID;
CREATE TABLE steps (step INTEGER PRIMARY KEY, undone INTEGER, about TEXT, before TEXT, after TEXT);
PRAGMA user_version = {VERSION};
"""


class Journal:
    """The file stays locked until `close`, so that two servers cannot overwrite each other. Not thread-safe."""

    def __init__(self, path: Path) -> None:
        self._database = sqlite3.connect(path, timeout=0, check_same_thread=False)
        try:
            self._database.executescript("PRAGMA locking_mode=EXCLUSIVE; PRAGMA journal_mode=WAL; BEGIN EXCLUSIVE; END")
            (version,) = self._database.execute("PRAGMA user_version").fetchone()
            if version == 0:
                self._database.executescript(f"BEGIN; {_SCHEMA} END")
            elif version != VERSION:
                raise sqlite3.DatabaseError(f"it has version {version}, and this program reads {VERSION}")
            rows = self._database.execute("SELECT * FROM items").fetchall()
        except sqlite3.DatabaseError as error:
            self.close()
            cause = "another spikemot annotate has it open" if "locked" in str(error) else error
            raise InputError(f"{path} cannot be opened: {cause}") from error
        self.items: dict[Key, Any] = {(kind, number): json.loads(value) for kind, number, value in rows}

    def record(self, changes: Changes, about: dict[str, Any] | None) -> None:
        """Apply `changes` as one step. `undo` hands `about` back; a step without it cannot be undone."""
        with self._database:
            if about is not None:
                before = [(*key, self.items.get(key)) for key in changes]
                after = [(*key, value) for key, value in changes.items()]
                self._database.execute("DELETE FROM steps WHERE undone")
                added = self._database.execute(
                    "INSERT INTO steps VALUES (NULL, 0, ?, ?, ?)", [json.dumps(part) for part in (about, before, after)]
                )
                self._database.execute("DELETE FROM steps WHERE step <= ? - ?", (added.lastrowid, _UNDO_STEPS))
            self._store(changes)
        self._remember(changes)

    def undo(self, *, redo: bool = False) -> tuple[Changes, dict[str, Any]]:
        """Take back the latest step, or repeat the last one taken back. Returns its changes and its `about`."""
        query = (
            "SELECT step, about, after FROM steps WHERE undone ORDER BY step LIMIT 1"
            if redo
            else "SELECT step, about, before FROM steps WHERE NOT undone ORDER BY step DESC LIMIT 1"
        )
        found = self._database.execute(query).fetchone()
        if found is None:
            raise InputError(f"there is nothing to {'redo' if redo else 'undo'}")
        step, about, values = found
        changes = {(kind, number): value for kind, number, value in json.loads(values)}
        with self._database:
            self._database.execute("UPDATE steps SET undone = ? WHERE step = ?", (not redo, step))
            self._store(changes)
        self._remember(changes)
        return changes, json.loads(about)

    def close(self) -> None:
        self._database.close()

    def _store(self, changes: Changes) -> None:
        kept = ((*key, json.dumps(v)) for key, v in changes.items() if v is not None)
        self._database.executemany("DELETE FROM items WHERE kind = ? AND number = ?", changes)
        self._database.executemany("INSERT INTO items VALUES (?, ?, ?)", kept)

    def _remember(self, changes: Changes) -> None:
        """Only after the commit, so that a full disk cannot leave memory ahead of the file."""
        for key, value in changes.items():
            if value is None:
                self.items.pop(key, None)
            else:
                self.items[key] = value
