"""Events as text or CSV. `spikemot_snn.tables` finds the separator, the header and the rows."""

import re
from collections.abc import Iterator
from itertools import chain

import numpy as np

from spikemot_snn.errors import InputError
from spikemot_snn.events.clock import guess_unit
from spikemot_snn.events.columns import Events, SensorSize
from spikemot_snn.events.names import SQUEEZED_NAMES, match_fields, unit_of
from spikemot_snn.events.recording import Recording
from spikemot_snn.events.tables import COLUMNS_HINT, Columns, check_assumed_order
from spikemot_snn.tables import open_table

_WORDS = {"on": 1, "off": 0, "true": 1, "false": 0}
_SIZE_LINES = (
    r"^\W*(\d+)[\s,;x×]+(\d+)\W*$",
    r"width\W+(\d+)\W+height\W+(\d+)",
    r"(?:geometry|resolution|sensor|size)\W+(\d+)\s*[x×,]\s*(\d+)",
)


class TextRecording(Recording):
    format = "text"

    def _inspect(self) -> SensorSize | None:
        table = self._table = open_table(self.path, known=SQUEEZED_NAMES, min_columns=4, words=_WORDS)
        if self.options.columns or not table.names:
            names = self.options.columns or self.options.unnamed_columns
            if table.width not in (0, len(names)):
                raise InputError(f"has {table.width} columns, not {len(names)}; {COLUMNS_HINT}")
        else:
            names = tuple(SQUEEZED_NAMES.get(name, name) for name in table.names)
        try:
            self._columns = [names.index(name) for name in match_fields(names)]
        except InputError as error:
            raise InputError(f"{error}; {COLUMNS_HINT}") from None
        if not (table.names or self.options.columns) and (head := next(table.chunks(range(table.width), 2**14), None)):
            check_assumed_order(dict(zip(names, head, strict=True)), self.options)
        time = names[self._columns[0]]
        # Without its punctuation `t (s)` is `ts`, which states no unit.
        seconds = time == "ts" and any(re.search(r"(?i)\bt[\W_]+s\b", line) for line in table.preamble)
        self._unit = self.options.time_unit or ("s" if seconds else unit_of(time))
        above = "\n".join(table.preamble)
        found = (re.search(pattern, above, re.IGNORECASE | re.MULTILINE) for pattern in _SIZE_LINES)
        return next(((int(match[1]), int(match[2])) for match in found if match), None)

    def _decode(self) -> Iterator[Events]:
        pieces = self._table.chunks(self._columns)
        if (first := next(pieces, None)) is None:
            return
        unit = self._unit or guess_unit(first[0])
        for piece in chain([first], pieces):
            if not self._unit and unit == "us" and piece[0].dtype.kind == "f" and np.any(piece[0] % 1):
                raise InputError("has whole times at first and decimals later; give their unit with --time-unit")
            yield Columns(dict(zip("txyp", piece, strict=True)), unit).rows(0, len(piece[0]))
