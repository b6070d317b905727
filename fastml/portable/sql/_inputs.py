"""Read a table's raw columns as the model reads them, and test their values."""

import itertools

import numpy as np

from fastml.data._schema import CATEGORY, DATE
from fastml.portable._description import Description, Test
from fastml.portable._spellings import are_numbers, spellings
from fastml.portable.sql._dialects import HOLE, Dialect
from fastml.portable.sql._query import Query
from fastml.runtime._jit import Array


class Inputs:
    """The columns that a model uses, under their own names: doubles or text, and NULL for a gap."""

    def __init__(self, description: Description, dialect: Dialect) -> None:
        self.description, self.dialect, schema = description, dialect, description.schema
        self.names = {
            at: dialect.identifier(description.column_name(at)) for at in description.used_columns()
        }
        self._texts = {
            at: spellings(schema.levels[at], schema.tidy)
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

    def read(self, query: Query, kept: dict[str, str]) -> None:
        """Add the stages that read them, and that pass on the `kept` columns."""
        schema, dialect, steps = self.description.schema, self.dialect, {}
        for column, name in self.names.items():
            if schema.kinds[column] == DATE:
                steps[name] = [dialect.read_date(f"t.{name}")]
            elif schema.kinds[column] != CATEGORY:
                steps[name] = [dialect.read_number(f"t.{name}", self.description.binary[column])]
            else:
                text = dialect.read_text(f"t.{name}")
                known = [*itertools.chain(*self._texts[column])]
                if are_numbers(schema.levels[column]):
                    text = f"NULLIF(NULLIF({text}, 'nan'), 'NaN')"
                tidying = dialect.tidying(known) if schema.tidy else [HOLE]
                tidying += [f"REPLACE({HOLE}, 'ς', 'σ')"] * (schema.tidy and "σ" in "".join(known))
                steps[name] = [
                    step.replace(HOLE, name if at else text) for at, step in enumerate(tidying)
                ]
        for at in range(max(map(len, steps.values()), default=1)):
            query.stage(
                (kept if not at else {})
                | {name: own[at] for name, own in steps.items() if at < len(own)}
            )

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
