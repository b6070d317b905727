"""The asv suite: fastml's side of every case, peak memory at scale, and start-up."""

import tempfile

from benches import scale, startup
from benches.cases import CASES


class Speed:
    params, param_names, timeout = list(CASES), ["case"], 600
    rounds, repeat = 1, (3, 10, 5.0)

    def setup(self, name):
        if not hasattr(self, "work"):  # asv sets up again before each repeat.
            self.work = CASES[name].prepare().ours
            self.work()

    def time_case(self, name):
        self.work()


class Memory:
    timeout = 1200

    def setup_cache(self):
        scale.write_parquet("large.parquet", scale.JOBS["parquet"].n_rows)

    def peakmem_ridge_on_50_million_rows(self):
        scale.fit_ridge(scale.JOBS["ridge"].n_rows)

    def peakmem_ridge_on_parquet(self):
        scale.fit_parquet("large.parquet")

    def peakmem_tree_on_50_million_rows(self):
        scale.fit_tree(scale.JOBS["tree"].n_rows)


class Startup:
    params, param_names, unit, timeout = ["tree", "ridge"], ["model"], "seconds", 300

    def track_empty_cache(self, model):
        with tempfile.TemporaryDirectory() as cache:
            return startup.seconds(startup.first_fit(model), cache)

    def track_warm_cache(self, model):
        with tempfile.TemporaryDirectory() as cache:
            return min(startup.seconds(startup.first_fit(model), cache) for _ in range(3))
