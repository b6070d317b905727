"""Read a table's raw columns as the model reads them, and test their values."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from fastml.additive.terms._cycles import Cycle
from fastml.data._levels import TRUTH_LEVELS
from fastml.data._near_levels import near_levels, written_as_numbers
from fastml.data._schema import CATEGORY, DATE
from fastml.export._description import Description, Test
from fastml.export._spellings import spellings
from fastml.export._symbols import Symbol
from fastml.export.sql._dialects import HOLE, Template
from fastml.export.sql._layout import case
from fastml.export.sql._levels import LevelReader
from fastml.export.sql._query import Query
from fastml.linear.fitted._axes import Axis
from fastml.runtime._jit import Array, Floats

_FEW_BOUNDS = 16


class InQuery:
    def __init__(self, query: Query) -> None:
        self._query = query
        self._dialect = query.dialect
        self.names: dict[str, str] = {}  # Of what was kept, by its expression.

    def _combine(self, first: str, operator: str, second: str | float) -> str:
        operand = second if isinstance(second, str) else self._dialect.exact(second)
        return f"({first} {operator} {operand})"

    def symbol(self, expression: str) -> Symbol:
        return Symbol(expression, self._combine)

    def floor(self, values: Symbol) -> Symbol:
        return self.symbol(self._dialect.floor(values.text))

    def kept(self, values: Symbol) -> Symbol:
        if values.text not in self.names:
            self.names[values.text] = self._query.own(f"cycle_{len(self.names)}")
            self._query.stage({self.names[values.text]: values.text})
        return self.symbol(self.names[values.text])

    def look_up(self, values: Symbol, bounds: Floats, results: Floats) -> Symbol:
        """In runs, so that a row is compared with few of the bounds."""
        below = [f"{values.text} < {self._dialect.exact(bound)}" for bound in bounds]
        answers = [*map(self._dialect.number, results)]
        runs = []
        for first in range(0, len(answers), _FEW_BOUNDS):
            last = min(first + _FEW_BOUNDS, len(answers)) - 1
            runs.append(case(zip(below[first:last], answers[first:last]), answers[last]))
        return self.symbol(case(zip(below[_FEW_BOUNDS - 1 :: _FEW_BOUNDS], runs[:-1]), runs[-1]))


class Inputs:
    """The columns that a model uses, under their own names: doubles or text, and NULL if missing.

    A cell that the model would refuse, or that the engine cannot read as the model does, becomes
    infinity or a mark. Its row then gets no prediction.
    """

    def __init__(self, description: Description, query: Query) -> None:
        self.description = description
        self._query = query
        self.dialect = query.dialect
        schema = description.schema
        self.names = {at: self._name(at) for at in description.used_columns()}
        self._unreadable = query.own("unreadable")
        self._arithmetic = InQuery(query)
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
        sigmas = [f"REPLACE({HOLE}, 'ς', 'σ')"] if "σ" in "".join(texts) else []
        return [*self.dialect.tidying(texts), *sigmas]

    def _add_stages(self, steps: Mapping[str, Sequence[str]]) -> None:
        """Each column goes through its own steps, one in each stage."""
        for at in range(max(map(len, steps.values()), default=0)):
            self._query.stage({name: own[at] for name, own in steps.items() if at < len(own)})

    def _match_near_levels(self, unreadable: Mapping[int, str]) -> None:
        """Replace text that is no level by the one level that it fits, or by the column's mark."""
        dialect = self.dialect
        schema = self.description.schema
        steps = {}
        matched = {}
        for column, mark in unreadable.items():
            if not (near := near_levels(schema.levels[column])):
                continue
            name = self.names[column]
            loose = self._query.own(f"unknown_{column}")
            texts = dict(zip(schema.levels[column], self._texts[column]))
            known = ", ".join(map(dialect.text, itertools.chain(*texts.values())))
            tidying = [] if schema.tidy else self._tidying([*near])
            steps[loose] = [case([(f"{name} NOT IN ({known})", name)], "NULL")]
            steps[loose] += [step.replace(HOLE, loose) for step in tidying]
            found = (
                (dialect.text(key), dialect.text(texts[fits[0]][0]) if len(fits) == 1 else mark)
                for key, fits in near.items()
            )
            key = f"COALESCE(NULLIF(LTRIM({loose}, '0'), ''), SUBSTR({loose}, 1, 1))"
            level = case(found, name, f"{key} COLLATE {dialect.collation}")
            matched[name] = case([(f"{loose} IS NULL", name)], level)
        if matched:
            self._add_stages(steps)
            self._query.stage(matched, dropped=steps)

    def read(self, kept: dict[str, str]) -> None:
        """Add the stages that read them, and that pass on the `kept` columns."""
        schema = self.description.schema
        dialect = self.dialect
        steps: dict[str, list[str]] = {}
        cells_by_mark = defaultdict(list)
        marks: dict[int, str] = {}
        for column, name in self.names.items():
            raw = "t." + dialect.identifier(self.description.column_name(column))
            if schema.kinds[column] != CATEGORY:
                read = dialect.read_date if schema.kinds[column] == DATE else dialect.read_number
                steps[name] = [read(raw)]
                cells_by_mark[dialect.infinity].append(f"ABS({name})")
                continue
            texts = [*itertools.chain(*self._texts[column])]
            numerals = {each for text in texts for each in written_as_numbers(text)} - {*texts}
            reader = LevelReader(dialect, raw, [*texts, *sorted(numerals)], schema.tidy)
            marks[column] = reader.unreadable
            tidying = self._tidying(texts) if schema.tidy else []
            steps[name] = [reader.expression(), *(step.replace(HOLE, name) for step in tidying)]
            steps[name][-1] += f" COLLATE {dialect.collation}"
            cells_by_mark[reader.unreadable].append(name)
        self._query.stage(kept | {name: own[0] for name, own in steps.items()})
        self._add_stages({name: own[1:] for name, own in steps.items()})
        self._match_near_levels(marks)
        if cells_by_mark:
            tests = (f"{mark} IN ({', '.join(cells)})" for mark, cells in cells_by_mark.items())
            self._query.stage({self._unreadable: " OR ".join(tests)})

    def along(self, axis: Axis) -> str:
        """The name of a row's value on an axis. That on a cycle may take more stages."""
        name = self.names[axis.column]
        arithmetic = self._arithmetic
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
        name = self.names[column]
        levels = self.description.schema.levels[column]
        missing = codes[len(levels) if None in levels[-1:] else 0]
        listed = [
            text
            for code in np.flatnonzero(codes != codes[0])
            for text in self._texts[column][code - 1]
        ]
        if not listed and missing == codes[0]:
            return str(missing).upper()
        if not listed:
            return f"{name} IS NULL" if missing else f"{name} IS NOT NULL"
        literals = ", ".join(map(self.dialect.text, listed))
        test = f"{name} {'NOT IN' if codes[0] else 'IN'} ({literals})"
        if len(listed) == 1:
            test = f"{name} {'<>' if codes[0] else '='} {literals}"
        return f"{test} OR {name} IS NULL" if missing else test

    def meets(self, test: Test, answer: bool) -> str:
        if test.codes is not None:
            return self.among(test.column, test.codes == answer)
        name = self.names[test.column]
        if test.threshold == np.inf:
            return f"{name} IS NULL" if answer else f"{name} IS NOT NULL"
        side = f"{name} {'>' if answer else '<='} {self.dialect.exact(test.threshold)}"
        return f"{side} OR {name} IS NULL" if test.missing == answer else side
