"""Read a table's raw columns as the model reads them, and test their values."""

import itertools
from collections import defaultdict

import numpy as np

from fastml.data._levels import TRUTH_LEVELS
from fastml.data._schema import CATEGORY, DATE
from fastml.linear.terms._axes import Axis
from fastml.linear.terms._cycles import Cycle
from fastml.portable._description import Description, Test
from fastml.portable._spellings import spellings
from fastml.portable.sql._arithmetic import InQuery
from fastml.portable.sql._dialects import HOLE, Template
from fastml.portable.sql._layout import case
from fastml.portable.sql._levels import LevelReader
from fastml.portable.sql._query import Query
from fastml.runtime._jit import Array


class Inputs:
    """The columns that a model uses, under their own names: doubles or text, and NULL for a gap.

    A cell that the model would refuse, or that the engine cannot read as the model does, becomes
    infinity or a mark. Its row then gets no prediction.
    """

    def __init__(self, description: Description, query: Query) -> None:
        self.description, self._query = description, query
        self.dialect, schema = query.dialect, description.schema
        self.names = {at: self._name(at) for at in description.used_columns()}
        self._unreadable, self._arithmetic = query.own("unreadable"), InQuery(query)
        self._texts = {
            at: spellings(
                schema.levels[at], TRUTH_LEVELS - ({"True", "False"} if schema.tidy else set())
            )
            for at in self.names
            if at in schema.levels
        }
        for column, texts in self._texts.items() if schema.tidy else ():
            self._texts[column] = folded = [
                [text.replace("ς", "σ") for text in own] for own in texts
            ]
            if len({*itertools.chain(*folded)}) < sum(map(len, folded)):
                raise ValueError(
                    f"SQL cannot tell levels of {self.names[column]} apart by a final sigma"
                )

    def _name(self, column: int) -> str:
        name = self.description.column_name(column)
        if name.lower() in self.dialect.reserved:
            return self._query.own(name)
        return self.dialect.identifier(name)

    def _tidying(self, texts: list[str]) -> list[Template]:
        if not self.description.schema.tidy:
            return []
        sigmas = [f"REPLACE({HOLE}, 'ς', 'σ')"] if "σ" in "".join(texts) else []
        return [*self.dialect.tidying(texts), *sigmas]

    def read(self, kept: dict[str, str]) -> None:
        """Add the stages that read them, and that pass on the `kept` columns."""
        schema, dialect = self.description.schema, self.dialect
        steps: dict[str, list[str]] = {}
        cells_by_mark = defaultdict(list)
        for column, name in self.names.items():
            raw = "t." + dialect.identifier(self.description.column_name(column))
            if schema.kinds[column] != CATEGORY:
                read = dialect.read_date if schema.kinds[column] == DATE else dialect.read_number
                steps[name] = [read(raw)]
                cells_by_mark[dialect.infinity].append(f"ABS({name})")
                continue
            texts = [*itertools.chain(*self._texts[column])]
            reader = LevelReader(dialect, raw, texts, schema.tidy)
            tidying = [step.replace(HOLE, name) for step in self._tidying(texts)]
            steps[name] = [reader.expression(), *tidying]
            steps[name][-1] += f" COLLATE {dialect.collation}"
            cells_by_mark[reader.unreadable].append(name)
        for at in range(max(map(len, steps.values()), default=1)):
            columns = {name: own[at] for name, own in steps.items() if at < len(own)}
            self._query.stage(columns if at else kept | columns)
        if cells_by_mark:
            tests = (f"{mark} IN ({', '.join(cells)})" for mark, cells in cells_by_mark.items())
            self._query.stage({self._unreadable: " OR ".join(tests)})

    def along(self, axis: Axis) -> str:
        """The name of a row's value on an axis. That on a cycle may take more stages."""
        name, arithmetic = self.names[axis.column], self._arithmetic
        if not isinstance(axis, Cycle):
            return name
        return arithmetic.kept(axis.position(arithmetic.symbol(name), arithmetic)).text

    def only_for_scores(self) -> list[str]:
        """The names that later stages can do without."""
        read = (name for at, name in self.names.items() if at != self.description.exposure)
        return [*read, *self._arithmetic.names.values()]

    def if_readable(self, output: str) -> str:
        return case([(self._unreadable, "NULL")], output) if self.names else output

    def among(self, column: int, codes: Array) -> str:
        """True if a category's code is marked, and else false or NULL."""
        name, levels = self.names[column], self.description.schema.levels[column]
        gap = codes[len(levels) if None in levels[-1:] else 0]
        listed = [
            text
            for code in np.flatnonzero(codes != codes[0])
            for text in self._texts[column][code - 1]
        ]
        if not listed:
            return f"{name} IS {'NOT ' * (not gap)}NULL" if gap != codes[0] else str(gap).upper()
        literals = ", ".join(map(self.dialect.text, listed))
        test = f"{name} {'NOT ' * bool(codes[0])}IN ({literals})"
        if len(listed) == 1:
            test = f"{name} {'<>' if codes[0] else '='} {literals}"
        return f"{test} OR {name} IS NULL" if gap else test

    def meets(self, test: Test, answer: bool) -> str:
        if test.codes is not None:
            return self.among(test.column, test.codes == answer)
        name = self.names[test.column]
        if test.threshold == np.inf:
            return f"{name} IS {'NOT ' * (not answer)}NULL"
        side = f"{name} {'>' if answer else '<='} {self.dialect.exact(test.threshold)}"
        return f"{side} OR {name} IS NULL" if test.gaps == answer else side
