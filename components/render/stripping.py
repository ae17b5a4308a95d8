"""Removes comments, docstrings and blank lines from Python source, and keeps every other line as written.

It only deletes text. `ast.unparse` would write the code anew, and differently from one Python to the next.
"""

import io
import re
import tokenize
from tokenize import TokenInfo

_PLAIN_STRING = re.compile("[rRuU]?['\"]")  # Python 3.11 gives an f-string, which runs code, as a STRING too


def strip_source(source: str) -> str:
    kept: list[str] = []
    lines = source.split("\n")
    statement: list[TokenInfo] = []
    block_start, indent = None, ""  # of the block that was opened last
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        if token.type == tokenize.INDENT:
            block_start, indent = len(kept), token.string
        elif token.type == tokenize.DEDENT:
            if block_start == len(kept):  # the block held only a docstring
                kept.append(f"{indent}pass")
        elif token.type == tokenize.NEWLINE:
            if not all(map(_is_prose, statement)):
                kept += _code_lines(lines, [*statement, token])
            statement = []
        elif statement or token.type not in (tokenize.COMMENT, tokenize.NL):
            statement.append(token)
    return "".join(f"{line}\n" for line in kept)


def _is_prose(token: TokenInfo) -> bool:
    if token.type == tokenize.STRING:
        return bool(_PLAIN_STRING.match(token.string))
    return token.type == tokenize.COMMENT


def _code_lines(lines: list[str], statement: list[TokenInfo]) -> list[str]:
    """Return the statement's lines without comments. A line that ends inside a string stays whole."""
    first, last = statement[0].start[0], statement[-1].end[0]
    by_number = dict(enumerate(lines[first - 1 : last], first))
    for token in statement:
        number = token.start[0]
        if token.type == tokenize.COMMENT:
            by_number[number] = by_number[number].removesuffix(token.string)
        elif token.type in (tokenize.NL, tokenize.NEWLINE):
            by_number[number] = by_number[number].rstrip()
            if not by_number[number]:
                del by_number[number]
    return list(by_number.values())
