import numpy as np
import pytest

from lossproof.tables.assignment import assign_roles, choose_features, complete_rows
from lossproof.tables.request import Columns
from lossproof.tables.sources import read_table
from lossproof.tables.table import ReadOptions


class Reader:
    """Writes a file and reads it as `lossproof fit` does, keeping the notes."""

    def __init__(self, folder):
        self.folder, self.notes = folder, []

    def table(self, content, wanted=("y",), name="data.csv", **options):
        path = self.folder / name
        if content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, wanted, ReadOptions(**options), self.notes.append)

    def __call__(self, content, columns=Columns("y"), **options):  # noqa: B008
        table = self.table(content, columns.special, **options)
        kinds = choose_features(table, columns, self.notes.append)
        table = complete_rows(table, [*columns.special, *kinds], self.notes.append)
        self.roles = assign_roles(table, columns, kinds, None, self.notes.append)
        rows = self.roles.observed(self.roles.rows(table))
        return np.column_stack([rows.X, rows.y]).tolist()

    @property
    def said(self):
        return "\n".join(self.notes)


@pytest.fixture
def read(tmp_path):
    return Reader(tmp_path)
