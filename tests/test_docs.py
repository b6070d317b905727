import doctest
import re
import shlex

import pytest

import fastml
from fastml.cli._main import main
from tests.samples import ROOT, houses

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FOLDER_OF_PAGE = {"emotions.md": "emotions", "car-prices.md": "cars", "tariff.md": "insurance"}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
@pytest.mark.slow
def test_examples_run_and_print_what_they_show(page, request, monkeypatch, tmp_path, pyplot):
    folder = FOLDER_OF_PAGE.get(page.name)
    monkeypatch.chdir(request.getfixturevalue("data") / folder if folder else tmp_path)
    code = "\n".join(blocks(page, "python"))
    if ">>>" in code:
        examples = doctest.DocTestParser().get_doctest(code, {}, page.name, None, 0)
        assert doctest.DocTestRunner().run(examples).failed == 0
    else:
        exec(code, {})


def test_command_line_examples(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    frame, price, grade = houses()
    frame.assign(price=price, grade=grade).to_csv("houses.csv", index=False)
    lines = blocks(ROOT / "docs" / "command-line.md", "sh")[0].splitlines()
    assert [main(shlex.split(line)[1:]) for line in lines] == [0] * 13


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_names_everything():
    text = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    assert [name for name in fastml.__all__ + fastml.plot.__all__ if name not in text] == []
