"""`python -m benches.compare` measures everything, and rewrites the tables of docs/performance.md.

Each measurement has a process of its own, so that no library's threads or memory reach the next.
"""

import json
import os
import platform
import re
import subprocess
import sys
import tempfile
from importlib.metadata import distributions, version
from pathlib import Path

import joblib
from llvmlite import binding
from threadpoolctl import threadpool_info

from benches import release, scale, startup
from benches.cases import CASES
from benches.registry import NearLimit
from benches.timing import machine_limits

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"
_HASWELL = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2,+popcnt"}
_LIBRARIES = """numba numpy scipy scikit-learn scikit-learn-intelex lightgbm xgboost-cpu ydf shap
    glum skglm dask"""


def run(module, *arguments, **environment):
    print(module, *arguments, file=sys.stderr)
    command = [sys.executable, "-m", f"benches.{module}", *map(str, arguments)]
    output = subprocess.check_output(command, text=True, env=os.environ | environment)
    return json.loads(output.splitlines()[-1])


def figure(value):
    return f"{float(f'{value:.3g}'):,g}"


def duration(seconds):
    unit, factor = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{figure(seconds * factor)} {unit}"


def goal(text, met):
    return text if met else f"**{text}, missed**"


def table(title, heading, rows):
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join([f"### {title}\n", *("| " + " | ".join(line) + " |" for line in lines)])


def target_cell(target, speed_up, over_limit):
    if isinstance(target, NearLimit):
        return goal(f"{figure(target.most)}× the limit", over_limit <= target.most)
    return goal(f"{figure(target)}×", speed_up >= target) if target else ""


def race_row(name, limits, **environment):
    case, result = CASES[name], run("cases", name, **environment)
    if "skipped" in result:
        return [case.title, f"skipped: {result['skipped']}", *[""] * 5]
    ours, times = result["seconds"].pop("fastml"), result["seconds"]
    peer = min(times, key=times.get)
    limits = limits | result["limits"]
    floors = {kind: amount / limits[kind] for kind, amount in result["floor"].items()}
    bound, ratio = max(floors, key=floors.get, default=None), times[peer] / ours
    usual = [seconds for each, seconds in times.items() if each.startswith("scikit-learn")]
    beside = f" (scikit-learn: {figure(min(usual) / ours)}×)" if usual else ""
    return [
        case.title,
        duration(ours),
        peer + f" (fastest of {len(times)})" * (len(times) > 1),
        duration(times[peer]) + " †" * (peer in result["once"]),
        f"{figure(ratio)}×" + ("" if peer.startswith("scikit-learn") else beside),
        target_cell(case.target, ratio, ours / floors[bound] if bound else None),
        f"{figure(ours / floors[bound])}× {bound}" if bound else "",
    ]


def startup_row(model, most):
    cold, warm, importing, peer = startup.measure(model)
    target = goal(f"{most}×", cold <= most * importing) if most else ""
    return [
        model,
        *(duration(cold), f"{cold / importing:.1f}×", target),
        *(duration(warm), f"{warm / peer:.2f}×", goal("1.6×", warm < 1.6 * peer)),
    ]


def release_table(title, results, target):
    rows = (
        [
            work,
            duration(old),
            duration(new),
            f"{old / new:.2f}×",
            goal(f"{target}×", old >= target * new),
        ]
        for work, (old, new) in results.items()
    )
    return table(title, ["work", release.VERSION, "now", "speed-up", "target"], rows)


def scale_row(name):
    job, runs = scale.JOBS[name], []
    with tempfile.TemporaryDirectory() as folder:
        for n_rows in job.n_rows // 10, job.n_rows:
            if name == "parquet":
                scale.write_parquet(f"{folder}/data.parquet", n_rows)
            runs.append(run("scale", name, n_rows, f"{folder}/data.parquet"))
    peak, growth = runs[1]["peak"], runs[1]["seconds"] / runs[0]["seconds"] / 10
    return [
        job.title,
        duration(runs[1]["seconds"]),
        *(
            f"{figure(peak / 1e6)} MB",
            goal(f"under {job.most_bytes / 1e6:,g} MB", peak < job.most_bytes),
        ),
        *(f"{growth:.2f}×", goal("within 1.5×", growth < 1.5)),
    ]


def cluster_row(title, result):
    one, two = result["seconds_1"], result["seconds_2"]
    sizes = (f"{figure(size / 1e3)} kB" for size in result["bytes"])
    return [
        title,
        duration(one),
        duration(two),
        f"{one / two:.2f}×",
        goal("1.5×", one >= 1.5 * two),
        *sizes,
    ]


def _has(name):
    return any(distributions(name=name))


def machine():
    return f"{joblib.cpu_count()} cores (`{binding.get_host_cpu_name()}`)"


def preamble(limits):
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    blas = ", ".join(sorted({pool.get("architecture", pool["internal_api"]) for pool in pools}))
    return (
        f"Measured on {machine()} "
        f"that read {figure(limits['bytes'] / 1e9)} GB/s and reach {figure(limits['flops'] / 1e9)} "
        f"GFLOP/s in BLAS (`{blas}` kernels), with Python {platform.python_version()}, "
        + ", ".join(f"{name} {version(name)}" for name in _LIBRARIES.split() if _has(name))
        + "."
    )


def races(section, limits, names=None, **environment):
    heading = ["work", "fastml", "peer", "its time", "speed-up", "target", "from the limit"]
    names = names or [name for name, case in CASES.items() if case.section == section]
    return table(section, heading, [race_row(name, limits, **environment) for name in names])


def large_data(title, names):
    growth = "time a row, against a tenth of the rows"
    heading = ["work", "time", "peak memory", "target", growth, "target"]
    return table(title, heading, map(scale_row, names))


def page():
    result = run("page")
    seconds, size = result["seconds"], result["bytes"]
    row = [
        "`export_report`, an additive classifier on 100,000 × 30",
        *(duration(seconds), goal("under 15 s", seconds < 15)),
        *(f"{figure(size / 1e6)} MB", goal("under 3 MB", size < 3e6)),
    ]
    return table("A report", ["work", "time", "target", "size", "target"], [row])


def newton():
    yield preamble(limits := machine_limits())
    sections = "Logistic regression", "Families", "The lasso, and wide logistic regression"
    sections += ("Additive models",)
    yield from (races(section, limits) for section in sections)
    yield large_data("In batches", ["logistic", "poisson", "additive"])
    yield page()


def grower():
    yield preamble(limits := machine_limits())
    sections = "Regression trees, numbers and levels", "Forests"
    yield from (races(section, limits) for section in sections)
    yield large_data("A regression tree in batches", ["numbers"])


def start():
    yield f"Measured on {machine()}, with numba {version('numba')}."
    heading = ["model", "empty cache", "over the import", "target"]
    heading += ["warm", "over scikit-learn's script", "target"]
    yield table("A new process", heading, [startup_row(*item) for item in startup.TARGETS.items()])
    yield release_table("The demo", release.demo(), 2)


def core():
    yield preamble(limits := machine_limits())
    yield from (races(section, limits) for section in ("Trees", "Ridge", "Tuning", "Other shapes"))
    yield release_table(f"Trees beside release {release.VERSION}", release.trees(), 1.3)
    if platform.machine() == "x86_64":
        title = "With fastml's kernels compiled for AVX2 alone"
        yield races(title, limits, ("tree_boolean", "ridge_weights"), **_HASWELL)
    yield large_data("Large data", ["ridge", "parquet", "tree"])
    heading = [
        "work",
        "one worker",
        "two",
        "speed-up",
        "target",
        "to the client at a tenth of the rows",
        "at all",
    ]
    yield table("A cluster", heading, [cluster_row(*item) for item in run("cluster").items()])


def rewrite(path, sections, mark="generated"):
    """Print each section as it comes, and put them all between the page's marks."""
    text = "\n"
    for section in sections:
        print(section, end="\n\n", flush=True)
        text += section + "\n\n"
    marked = re.compile(rf"(?<=<!-- {mark} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    path.write_text(marked.sub(lambda _: text, path.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (core, grower, newton, start)}
    for name in sys.argv[1:] or parts:
        rewrite(PAGE, parts[name](), f"generated {name}")
