"""Choose λ on partitions."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from fastml.distributed._fitting import on_partitions
from fastml.distributed._partitions import Partitions
from fastml.runtime._threads import use_threads
from fastml.selection._alpha_search import AlphaSearch, check_search, search_parts


def tune_alpha(
    model: Any,
    X: Any,
    y: Any,
    client: Any = None,
    *,
    alphas: Any = None,
    cv: int = 10,
    rule: str = "min",
    random_state: Any = 0,
    sample_weight: Any = None,
) -> AlphaSearch:
    """`fastml.tune_alpha` on data that stay on the workers, as in `fit`.

    The normal family takes one pass, after one that counts the rows. Any other takes a pass for
    each Newton step of each λ and fold, so give it few `alphas`.
    """
    given = check_search(model, alphas, rule)
    reader = model._reader()

    def search(client: Any, batches: Sequence[Any], count: Callable[[], Sequence[int]]) -> Any:
        parts = Partitions(client, batches, reader, [0, *itertools.accumulate(count())])
        with use_threads(model.n_jobs):
            return search_parts(model, parts, given, cv, rule, random_state)

    return on_partitions(X, y, sample_weight, client, search)
