import pytest

from fastml.cli._main import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command line in a scratch folder, and returns its output and its messages."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more, status=0):
        returned = main([*line.split(), *map(str, more)])
        output, messages = capsys.readouterr()
        assert returned == status, messages
        assert not status or messages.count("\n") == 1
        return output, messages

    return run
