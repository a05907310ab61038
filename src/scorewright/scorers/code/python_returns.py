"""A sketch of what a Python function returns."""

import ast
import builtins
from collections import defaultdict
from functools import cache

from scorewright.scorers.code.sketch import Blank, Either, OneOf, Sketch
from scorewright.scorers.code.worker.entry import Function, functions, scope

_BARE_FUNCTIONS = {"abs", "all", "any", "bool", "float", "int", "isinstance", "len", "round", "str", "sum"}
_BARE_METHODS = {"count", "endswith", "isdigit", "join", "lower", "ratio", "startswith", "strip", "upper"}
_READING_METHODS = {"copy", "get", "items", "keys", "values"}
_MAX_STEPS = 5000


class _Scope:
    def __init__(self, node: ast.Module | Function) -> None:
        self.nodes = list(scope(node))
        self.parents = {child: parent for parent in ast.walk(node) for child in ast.iter_child_nodes(parent)}
        self.locals = {each.arg for each in self.nodes if isinstance(each, ast.arg)}
        self.parameters = set(self.locals)
        self.locals |= {each.id for each in self.nodes if isinstance(each, ast.Name) and _is_bound(each)}
        self.uses: dict[str, list[ast.Name]] = defaultdict(list)
        for each in ast.walk(node):
            if isinstance(each, ast.Name):
                self.uses[each.id].append(each)


class _Reader:
    def __init__(self, module: ast.Module) -> None:
        self._functions = functions(module)
        self._scope = cache(_Scope)
        self._top = self._scope(module)
        self._steps = 0
        self._entered: set[object] = set()

    def returns(self, function: Function | None) -> Sketch:
        if function is None or getattr(function, "decorator_list", None) or function in self._entered:
            return Blank.UNKNOWN
        inner = self._scope(function)
        values: list[ast.expr | None] = [node.value for node in inner.nodes if isinstance(node, ast.Return)]
        if isinstance(function, ast.Lambda):
            values = [function.body]
        self._entered.add(function)
        result = Either([self._sketch(value, inner) for value in values if value])
        self._entered.remove(function)
        return result

    def _sketch(self, node: ast.expr, within: _Scope) -> Sketch:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            return Blank.UNKNOWN
        match node:
            case ast.Constant(value):
                return value if value is None or isinstance(value, str) else Blank.BARE
            case ast.Dict(keys, values):
                pairs = zip(keys, values, strict=True)
                return {self._key(key, within): self._sketch(value, within) for key, value in pairs}
            case ast.Call(ast.Name("dict"), [], keywords):
                return {each.arg or Blank.UNKNOWN: self._sketch(each.value, within) for each in keywords}
            case ast.List(items) | ast.Tuple(items):
                return [self._sketch(item, within) for item in items]
            case ast.IfExp(_, first, second):
                return Either([self._sketch(first, within), self._sketch(second, within)])
            case ast.Await(value):
                return self._sketch(value, within)
            case ast.Name(name):
                return self._variable(name, within if name in within.locals else self._top)
            case ast.Call(ast.Name(name)) if name in self._functions and name not in within.locals:
                return self.returns(self._functions[name])
            case ast.Call(ast.Name("min" | "max"), [_, _, *_] as parts) | ast.BoolOp(_, parts):
                return Blank.BARE if all(self._is_bare(part, within) for part in parts) else Blank.UNKNOWN
            case ast.BinOp(left, ast.Add() | ast.BitOr(), right):
                return Blank.BARE if self._is_bare(left, within) or self._is_bare(right, within) else Blank.UNKNOWN
            case ast.BinOp(ast.List()) | ast.BinOp(right=ast.List()):
                return Blank.UNKNOWN
            case ast.Compare() | ast.UnaryOp() | ast.JoinedStr() | ast.BinOp():
                return Blank.BARE
            case ast.Call(ast.Name(name)) if name in _BARE_FUNCTIONS:
                return Blank.BARE
            case ast.Call(ast.Attribute(attr=name)) if name in _BARE_METHODS:
                return Blank.BARE
        return Blank.UNKNOWN

    def _is_bare(self, node: ast.expr, within: _Scope) -> bool:
        return isinstance(sketch := self._sketch(node, within), str) or sketch is Blank.BARE

    def _key(self, node: ast.expr | None, within: _Scope) -> str | Blank:
        sketch = self._sketch(node, within) if node else None
        return sketch if isinstance(sketch, str) else Blank.UNKNOWN

    def _variable(self, name: str, within: _Scope) -> Sketch:
        if name in within.parameters or (name, within) in self._entered:
            return Blank.UNKNOWN
        self._entered.add((name, within))
        values = [self._assigned(use, within) for use in within.uses[name] if _is_bound(use)]
        result: Sketch = values[0] if len(values) == 1 else OneOf(values)
        if values and all(value is Blank.BARE for value in values):
            result = Blank.BARE
        elif any(isinstance(value, dict | list | Either) for value in values):
            for use in within.uses[name]:
                if not _is_bound(use) and not self._apply(use, result, within):
                    result = Blank.UNKNOWN
        self._entered.remove((name, within))
        return result

    def _assigned(self, use: ast.Name, within: _Scope) -> Sketch:
        match within.parents[use]:
            case ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value):
                return self._sketch(value, within)
            case ast.AugAssign(value=value) if self._is_bare(value, within):
                return Blank.BARE
        return Blank.UNKNOWN

    def _apply(self, use: ast.Name, container: Sketch, within: _Scope) -> bool:
        """Add to the container what this use of it adds. False if the use may change it in some other way."""
        parent = within.parents[use]
        match parent, within.parents.get(parent):
            case ast.Subscript(slice=key, ctx=ast.Store()), ast.Assign(value=value) if isinstance(container, dict):
                name = self._key(key, within)
                container[name] = Blank.UNKNOWN if name in container else self._sketch(value, within)
                return True
            case ast.Attribute(attr="append"), ast.Call(args=[item]) if isinstance(container, list):
                container.append(self._sketch(item, within))
                return True
            case ast.Attribute(attr=method), _:
                return method in _READING_METHODS
            case ast.Subscript(ctx=context), _:
                return isinstance(context, ast.Load) and isinstance(container, dict)
            case ast.Call(func=function), _:
                return isinstance(function, ast.Name) and hasattr(builtins, function.id)
        return isinstance(parent, ast.Return | ast.Dict | ast.If | ast.IfExp | ast.FormattedValue | ast.UnaryOp)


def returns(module: ast.Module, name: str) -> Sketch:
    return _Reader(module).returns(functions(module)[name])


def _is_bound(name: ast.Name) -> bool:
    return not isinstance(name.ctx, ast.Load)
