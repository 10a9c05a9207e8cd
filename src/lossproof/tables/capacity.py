"""How large a file may be. Each limit is checked before the work that it would make endless."""

from pathlib import Path

from lossproof.tables.table import TableError

MAX_COLUMNS = 20_000  # Excel stops at 16,384
MAX_CELLS = 10**9  # tens of gigabytes, once read
MAX_BYTES = 8 * 10**9  # a text file is read into memory whole
MAX_UNPACKED = 2 * 10**9  # it takes seconds to unpack this much
MAX_RATIO = 100  # tables pack 3 to 30 times
ALWAYS_UNPACKED = 10**8  # so little does no harm, however well it is packed
_MORE = "`fit` takes more as a folder of Parquet files."


def require_size(source: str, height: int, width: int) -> None:
    if width > MAX_COLUMNS:
        raise TableError(
            f"{source} has more than {MAX_COLUMNS:,} columns, which is the limit. "
            "Each row should be a case, and each column a variable."
        )
    if height * width > MAX_CELLS:
        raise TableError(
            f"{source} has {height:,} rows of {width:,} cells, and the limit is {MAX_CELLS:,} "
            f"cells. {_MORE}"
        )


def require_bytes(path: Path) -> None:
    if path.stat().st_size > MAX_BYTES:
        raise TableError(f"{path.name} is over the limit of {MAX_BYTES:,} bytes. {_MORE}")


def most_unpacked(path: Path) -> int:
    return min(MAX_UNPACKED, max(ALWAYS_UNPACKED, MAX_RATIO * path.stat().st_size))


def require_unpacked(path: Path, size: int) -> None:
    if size > most_unpacked(path):
        raise TableError(
            f"{path.name} expands to more than {most_unpacked(path):,} bytes, the limit for a "
            "packed file of its size. If it is a table, save it as plain CSV."
        )
