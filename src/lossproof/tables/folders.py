"""Parquet files beyond memory, as Dask arrays. Each task reads its own slice of one file."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from lossproof.errors import LossproofError
from lossproof.tables import parquet
from lossproof.tables.assignment import (
    Arrays,
    ColumnRoles,
    assign_roles,
    choose_features,
    complete_rows,
)
from lossproof.tables.capacity import require_size
from lossproof.tables.dataset import Dataset, Holdout, Subset, split
from lossproof.tables.features import MAX_LEVELS, RARE_LEVEL
from lossproof.tables.model import LossSpec
from lossproof.tables.request import Columns
from lossproof.tables.sources import PARQUET, from_frame
from lossproof.tables.table import DataTable, Note, ReadOptions, TableError
from lossproof.tables.texts import first_line

try:
    import dask
    import dask.array as da
except ImportError:
    raise LossproofError(
        'A folder or a scheduler needs Dask. In a clone of lossproof, run: pip install ".[dask]"'
    ) from None

T = TypeVar("T")

PART_CELLS = 8_000_000  # 64 MB as floats, so that a worker can hold several
KEPT_CELLS = 50_000_000  # 400 MB; a larger matrix is read again on each pass
# The metrics come from a sample in memory. A million rows give a share to about three digits.
SAMPLE_ROWS = 1_000_000
SAMPLE_CELLS = 20_000_000
_DIGEST_ROWS = 2 * MAX_LEVELS  # enough to show that a column has too many values for categories
_EXAMPLES = RARE_LEVEL + 1  # of each category in a digest, or it would be remarked on as rare


class Part(NamedTuple):
    path: Path
    name: str
    start: int
    length: int
    options: ReadOptions


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Send Dask's work to the scheduler at `address`. With none, it runs on local threads."""
    # Fused tasks would read each file once for X and once more for y.
    with dask.config.set({"optimization.fuse.active": False}), _client(address):
        yield


def _client(address: str | None) -> AbstractContextManager:
    if address is None:
        return nullcontext()
    from distributed import Client

    try:
        client = Client(address)
    except (OSError, ValueError) as error:
        raise LossproofError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
    if not client.nthreads():
        client.close()
        raise LossproofError(f"The scheduler at {address} has no workers.")
    return client


def read_folder(
    path: Path,
    columns: Columns,
    options: ReadOptions,
    loss: LossSpec | None,
    holdout: Holdout,
    note: Note,
) -> Dataset:
    options.require_use(path.name)
    if options.skip_rows:
        raise TableError("--skip-row is for a single file in memory.")
    if columns.cluster or any(variable.is_standardised for variable in columns.variables):
        raise TableError("--cluster, poly, scale and center are for a single file in memory.")
    parts = _find_parts(path, options)
    digest = _digest_of(parts, [])
    kinds = choose_features(digest, columns, note)
    used = [*columns.special, *kinds]
    if options.drop_incomplete:
        digest = _digest_of(parts, used)
    roles = assign_roles(digest, columns, kinds, loss, note)

    total, width = sum(part.length for part in parts), len(roles.design.terms)
    share = min(SAMPLE_ROWS, SAMPLE_CELLS / (width + 1)) / total
    holdouts = [holdout._replace(seed=holdout.seed + i) for i in range(len(parts))]
    jobs = [partial(_subsets, p, roles, used, h) for p, h in zip(parts, holdouts, strict=True)]
    surveys = _run([partial(_survey, job, share, i) for i, job in enumerate(jobs)])
    subsets = [_joined(each) for each in zip(*(found for _, found in surveys), strict=True)]
    if dropped := total - sum(subset.size for subset in subsets):
        note(f"Left out {dropped:,} of the {total:,} rows: a cell is missing.")

    model = subsets[0].measured
    lazy = [
        _lazy(partial(_training_rows, job), length, model)
        for job, (length, _) in zip(jobs, surveys, strict=True)
        if length
    ]
    rows = _stacked(lazy, da.concatenate) if lazy else model
    if rows.X.size <= KEPT_CELLS:
        rows = Arrays(*dask.persist(*rows))
    return Dataset(roles, rows, subsets[0], subsets[1] if holdout.share else None)


def _find_parts(path: Path, options: ReadOptions) -> list[Part]:
    root = path.resolve()
    files = {
        str(file.relative_to(root)) if file != root else file.name: file
        for file in (sorted(root.rglob("*")) if root.is_dir() else [root])
        if file.suffix.lower() in PARQUET and file.is_file()
    }
    parts = []
    for name, file in files.items():
        if file != root and any(piece[0] in "._" for piece in Path(name).parts):
            continue  # what a writer leaves unfinished
        with _naming(name):
            _, count, width = _scan(file, name)
        require_size(name, 1, width)
        step = max(PART_CELLS // max(width, 1), 1)
        parts += [Part(file, name, i, min(step, count - i), options) for i in range(0, count, step)]
    if not parts:
        raise TableError(f"Found no Parquet file with rows at {path}.")
    return parts


def _scan(file: Path, name: str) -> tuple[pl.LazyFrame, int, int]:
    return parquet.scan(file, named_folders="=" in str(Path(name).parent))


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except (TableError, OSError, *parquet.FAILURES) as error:
        raise TableError(f"In {name}: {first_line(error)}") from None


def _read(part: Part, used: list[str]) -> DataTable:
    frame = _scan(part.path, part.name)[0].slice(part.start, part.length).collect()
    table = from_frame(frame, "the file", part.options, part.start + 1)
    return complete_rows(table, used, lambda _: None)


def _digest_of(parts: list[Part], used: list[str]) -> DataTable:
    """A small table that stands for all the parts: it holds every category of every column."""
    step = sum(part.length for part in parts) // _DIGEST_ROWS + 1
    digests = _run([partial(_digest, part, used, step) for part in parts])
    with _naming("the folder"):
        cells = pl.concat([cells for cells, _ in digests], how="diagonal_relaxed")
    table = from_frame(cells, "the folder", parts[0].options)
    return replace(table, rows=pl.concat([rows for _, rows in digests]))


def _digest(part: Part, used: list[str], step: int) -> tuple[pl.DataFrame, pl.Series]:
    with _naming(part.name):
        table = _read(part, used)
    keep = pl.int_range(len(table), eager=True) % step == 0  # spread, in case the rows are sorted
    for column in table.cells:
        first = column.head(_DIGEST_ROWS)
        is_continuous = column.dtype.is_float() and first.n_unique() > MAX_LEVELS
        if is_continuous or column.dtype.is_nested():
            continue
        frame = column.alias("cell").to_frame()
        groups = frame.with_row_index().group_by("cell", maintain_order=True)
        examples = groups.agg(pl.col("index").head(_EXAMPLES)).head(MAX_LEVELS + 1)["index"]
        keep = keep.scatter(examples.explode().drop_nulls().sort(), True)
    return table.cells.filter(keep), table.rows.filter(keep).cast(pl.String) + f" of {part.name}"


Job = Callable[[], list[tuple[int, Arrays]]]


def _subsets(
    part: Part, roles: ColumnRoles, used: list[str], holdout: Holdout
) -> list[tuple[int, Arrays]]:
    with _naming(part.name):
        return [(len(t), roles.rows(t)) for t in split(roles, _read(part, used), holdout)]


def _survey(job: Job, share: float, seed: int) -> tuple[int, list[Subset]]:
    """Check every cell of a part. Returns the length of its arrays, and a sample of each subset."""
    found, random, subsets = job(), np.random.default_rng([seed, 1]), []
    for count, rows in found:
        sample = rows.take(random.random(len(rows.y)) < share)
        subsets.append(Subset(count, sample, count * len(sample.y) // max(len(rows.y), 1)))
    return len(found[0][1].y), subsets


def _training_rows(job: Job) -> Arrays:
    return job()[0][1]


def _lazy(read: Callable[[], Arrays], length: int, model: Arrays) -> Arrays:
    rows = dask.delayed(read, pure=False)()
    arrays = (
        None if like is None else da.from_delayed(rows[i], (length, *like.shape[1:]), like.dtype)
        for i, like in enumerate(model)
    )
    return Arrays._make(arrays)


def _joined(subsets: tuple[Subset, ...]) -> Subset:
    counts, samples, sample_counts = zip(*subsets, strict=True)
    return Subset(sum(counts), _stacked(list(samples), np.concatenate), sum(sample_counts))


def _stacked(parts: list[Arrays], concatenate: Callable[..., object]) -> Arrays:
    return Arrays._make(None if a[0] is None else concatenate(a) for a in zip(*parts, strict=True))


def _run(jobs: Sequence[Callable[[], T]]) -> tuple[T, ...]:
    return dask.compute(*(dask.delayed(job, pure=False)() for job in jobs))
