"""The HTML that a notebook shows for a module or a lowered function."""

import html
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from topos._src.core.host import to_host
from topos._src.core.tracer import Tracer

# A longer table starts folded.
_MOST_SHOWN_ROWS = 24


def _row(tag: str, cells: Iterable[object]) -> str:
    return f"<tr>{''.join(f'<{tag}>{html.escape(str(cell))}</{tag}>' for cell in cells)}</tr>"


def of_rows(caption: str, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    if not rows:
        return ""
    body = "".join(_row("td", row) for row in rows)
    return (
        f"<details{' open' if len(rows) <= _MOST_SHOWN_ROWS else ''}>"
        f"<summary>{html.escape(caption)}</summary>"
        f"<table><thead>{_row('th', columns)}</thead><tbody>{body}</tbody></table></details>"
    )


def of_arrays(caption: str, arrays: Mapping[str, Any]) -> str:
    rows, entries, size = [], 0, 0
    for name, value in arrays.items():
        array = value if isinstance(value, Tracer) else to_host(value)
        count = math.prod(array.shape)
        rows.append((name, array.shape, array.dtype, f"{count:,}"))
        entries, size = entries + count, size + count * array.dtype.itemsize
    summary = f"{caption}: {entries:,} entries in {size:,} bytes"
    return of_rows(summary, ("Name", "Shape", "Type", "Entries"), rows)


def join(title: str, *tables: str) -> str:
    return f"<div><strong>{html.escape(title)}</strong>{''.join(tables)}</div>"
