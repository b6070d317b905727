"""Run the walk-throughs, and save each picture that they name.

Usage: python docs/make_figures.py DATA, where DATA holds `emotions/`, `cars/` and `insurance/`.
"""

import contextlib
import doctest
import sys
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes

DOCS = Path(__file__).resolve().parent
FOLDER_OF_PAGE = {
    "emotions.md": "emotions",
    "car-prices.md": "cars",
    "decisions.md": "",
    "tariff.md": "insurance",
}

if __name__ == "__main__":
    matplotlib.use("agg")
    for page, folder in FOLDER_OF_PAGE.items():
        names = {}
        with contextlib.chdir(Path(sys.argv[1], folder)):
            exec(doctest.script_from_examples((DOCS / page).read_text(encoding="utf-8")), names)
        for name, value in names.items():
            if isinstance(value, Axes):
                value.figure.savefig(DOCS / "figures" / f"{name}.png", dpi=90)
