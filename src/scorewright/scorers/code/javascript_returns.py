"""A sketch of what a JavaScript function returns."""

from collections.abc import Iterator
from itertools import takewhile

from scorewright.scorers.code.javascript_source import Token, groups, split
from scorewright.scorers.code.sketch import Blank, Either, Sketch

_STATEMENTS = {";", "return", "const", "let", "var", "if", "else", "for", "while", "case", "function", "throw", "try"}
_BARE_OPERATORS = {"===", "!==", "==", "!=", "<", ">", "<=", ">=", "!", "+", "-", "*", "/", "%", "instanceof"}
_BARE_METHODS = {"includes", "startsWith", "endsWith", "test", "some", "every"}


def returns(body: list[Token]) -> Sketch:
    return Either([_sketch(_constant(value, body)) for value in _returned(body)])


def _returned(block: list[Token]) -> Iterator[list[Token]]:
    for at, token in enumerate(block):
        if token.text == "return":
            # A line break after `return` ends the statement.
            if at + 1 < len(block) and block[at + 1].line == token.line:
                yield _expression(block, at + 1)
        elif token.text == "{":
            match [each.text for each in block[max(at - 2, 0) : at]]:
                case ["if" | "for" | "while" | "switch" | "catch", "("] | [*_, "else" | "try" | "catch" | "do"]:
                    yield from _returned(token.inside)


def _expression(block: list[Token], start: int) -> list[Token]:
    return list(takewhile(lambda token: token.text not in _STATEMENTS, (block[at] for at in range(start, len(block)))))


def _constant(value: list[Token], body: list[Token]) -> list[Token]:
    """The value of a `const` that nothing but its declaration and one `return` mention; else the expression itself."""
    if len(value) == 1 and sum(token.text == value[0].text for group in groups(body) for token in group) == 2:
        for at in range(len(body)):
            if [token.text for token in body[at : at + 3]] == ["const", value[0].text, "="]:
                return _expression(body, at + 3)
    return value


def _sketch(tokens: list[Token]) -> Sketch:
    texts = [token.text for token in tokens]
    if "=>" in texts:
        return Blank.UNKNOWN
    if "?" in texts:
        # Of the pieces between ? and :, the conditions are those that a ? follows.
        return Either([_sketch(split(branch, "?")[-1]) for branch in split(tokens, ":") if split(branch, "?")])
    for operator in ("||", "??", "&&"):
        if operator in texts:
            bare = all(_sketch(part) is Blank.BARE for part in split(tokens, operator))
            return Blank.BARE if bare else Blank.UNKNOWN
    match texts:
        case ["{"]:
            return dict(map(_property, split(tokens[0].inside, ",")))
        case ["["]:
            return [_sketch(item) for item in split(tokens[0].inside, ",")]
        case ["("]:
            return _sketch(tokens[0].inside)
        case ["null" | "undefined"]:
            return None
        case [text] if text[0] in "\"'`":
            return Blank.BARE if "\\" in text or "${" in text else text[1:-1]
        case [text] if text[0].isdigit() or text in ("true", "false"):
            return Blank.BARE
        case [*_, ".", "length"] | ["Math", ".", _, "("] | ["Number" | "Boolean" | "String", "("]:
            return Blank.BARE
        case [*_, "." | "?.", method, "("] if method in _BARE_METHODS:
            return Blank.BARE
    return Blank.BARE if _BARE_OPERATORS.intersection(texts) else Blank.UNKNOWN


def _property(tokens: list[Token]) -> tuple[str | Blank, Sketch]:
    match [token.text for token in tokens]:
        case [name] if name.isidentifier():
            return name, Blank.UNKNOWN
        case [name, ":", *_]:
            key = name if name.isidentifier() else _sketch(tokens[:1])
            return key if isinstance(key, str) else Blank.UNKNOWN, _sketch(tokens[2:])
    return Blank.UNKNOWN, Blank.UNKNOWN
