"""A query in stages, each of which selects from the one before."""

from collections.abc import Iterable, Mapping, Sequence

from fastml.export.sql._dialects import SqlDialect
from fastml.export.sql._layout import BREAK, indented, lines
from fastml.runtime._limits import check_count


class Query:
    """`live` has the columns of the last stage, by their quoted names."""

    def __init__(self, dialect: SqlDialect, source: str, user_names: Sequence[str]) -> None:
        self.dialect = dialect
        self._source = f"{source} AS t"
        self._prefix = "_"
        self._stages: list[str] = []
        self.live: list[str] = []
        while any(name.startswith(self._prefix) for name in user_names):
            self._prefix += "_"
        self._stage_prefix = "fastml_"
        while self._stage_prefix in source.lower():  # A stage would hide a table of its name.
            self._stage_prefix += "_"

    def own(self, name: str) -> str:
        """A name that is none of the user's."""
        return self._prefix + name

    def _select(self, columns: Mapping[str, str]) -> str:
        what = f"columns in a query for {self.dialect.name}"
        check_count(len(columns), self.dialect.most_columns, what, "use a smaller model, or ONNX")
        items = [name if name == value else f"{value} AS {name}" for name, value in columns.items()]
        return lines(
            indented(lines("SELECT", ("," + BREAK).join(items or ["1"]))), f"FROM {self._source}"
        )

    def stage(self, columns: Mapping[str, str], dropped: Iterable[str] = ()) -> None:
        """Add or replace some columns."""
        gone = set(dropped)
        every = {name: name for name in self.live if name not in gone} | dict(columns)
        name = f"{self._stage_prefix}{len(self._stages) + 1}"
        opening = f"{name} AS {self.dialect.materialized}("
        self._stages.append(lines(indented(lines(opening, self._select(every))), ")"))
        self._source = name
        self.live = list(every)

    def finish(self, columns: Mapping[str, str]) -> str:
        return lines("WITH " + ", ".join(self._stages), self._select(columns), "").replace(
            BREAK, "\n"
        )
