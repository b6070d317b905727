"""Lay SQL out in indented lines."""

from collections.abc import Iterable

INDENT = "  "
BREAK = "\0"  # Users' text may hold line ends, which indenting must leave alone.


def indented(text: str) -> str:
    return text.replace(BREAK, BREAK + INDENT)


def lines(*parts: str) -> str:
    return BREAK.join(parts)


def case(branches: Iterable[tuple[str, str]], otherwise: str, subject: str = "") -> str:
    def branch(head: str, result: str) -> str:
        return indented(lines(head, result)) if BREAK in result else f"{head} {result}"

    body = [branch(f"WHEN {condition} THEN", result) for condition, result in branches]
    if not body:
        return otherwise
    return lines(
        indented(lines(f"CASE {subject}".rstrip(), *body, branch("ELSE", otherwise))), "END"
    )
