"""Every case. `python -m benches.cases NAME...` races some of them, and prints JSON."""

import importlib
import json
import sys

from benches.registry import CASES
from benches.timing import race

for family in ["tree", "ridge", "grower", "forest", "logistic", "family", "lasso", "additive"]:
    importlib.import_module(f"benches.{family}_cases")

if __name__ == "__main__":
    for name in sys.argv[1:]:
        try:
            contest = CASES[name].prepare()
        except NotImplementedError as reason:
            print(json.dumps({"name": name, "skipped": str(reason)}))
        else:
            seconds, once, limits = race(contest)
            result = {"name": name, "seconds": seconds, "once": once}
            result |= {"floor": contest.floor, "limits": limits}
            print(json.dumps(result), flush=True)
