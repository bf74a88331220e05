"""Mutants: the product's functions, each with one operator, constant or statement changed."""

import ast
from copy import copy
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from types import CodeType

_OPPOSITES = {
    **{ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt},
    **{ast.Eq: ast.NotEq, ast.NotEq: ast.Eq, ast.Is: ast.IsNot, ast.IsNot: ast.Is},
    **{ast.In: ast.NotIn, ast.NotIn: ast.In, ast.And: ast.Or, ast.Or: ast.And},
    **{ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.FloorDiv, ast.BitAnd: ast.BitOr},
}
_OTHER_FUNCTION = {"min": "max", "max": "min", "any": "all", "all": "any"}


@dataclass(frozen=True)
class Mutant:
    path: Path
    index: int
    """The changed node's place among `_nodes`."""
    lines: range
    name: str

    def install(self, functions):
        """Swap the code of the changed function in this process, wherever it was imported to."""
        tree = ast.parse(self.path.read_bytes())
        _, node = list(_nodes(tree))[self.index]
        before = dict(_functions(compile(tree, str(self.path), "exec")))
        wrong = ast.copy_location(_changed(node), node)

        class Replace(ast.NodeTransformer):
            def visit(self, visited):
                return wrong if visited is node else self.generic_visit(visited)

        tree = ast.fix_missing_locations(Replace().visit(tree))
        after = dict(_functions(compile(tree, str(self.path), "exec")))
        for function in functions:
            if function.__code__.co_filename == str(self.path):
                key = _key(function.__code__)
                if after.get(key) != before.get(key):
                    function.__code__ = after[key]


def sample(folders, count, seed):
    """By a hash of each mutant's name, so that an edit elsewhere changes little of the sample."""
    found = [m for folder in folders for path in folder.rglob("*.py") for m in mutants_of(path)]
    found.sort(key=lambda mutant: (sha256(f"{seed} {mutant.name}".encode()).digest(), mutant.index))
    return found[:count], len(found)


def mutants_of(path):
    for index, (function, node) in enumerate(_nodes(ast.parse(path.read_bytes()))):
        if wrong := _changed(node):
            change = f"{ast.unparse(node)[:100]}  ->  {ast.unparse(wrong)[:100]}"
            name = f"{path.parent.name}/{path.name} {function} column {node.col_offset}: {change}"
            yield Mutant(path, index, range(node.lineno, node.end_lineno + 1), name)


def _nodes(node, function=None):
    """Each node in a function's body, with that function's name."""
    if isinstance(node, ast.Assert):
        return
    if function:
        yield function, node
    if isinstance(node, ast.FunctionDef):
        function, children = function or node.name, node.body
    else:
        children = ast.iter_child_nodes(node)
    for child in children:
        yield from _nodes(child, function)


def _changed(node):
    wrong = copy(node)
    match node:
        case ast.Compare(ops=[first, *rest]):
            wrong.ops = [_OPPOSITES[type(first)](), *rest]
        case ast.BinOp(op=op) | ast.BoolOp(op=op) if type(op) in _OPPOSITES:
            wrong.op = _OPPOSITES[type(op)]()
        case ast.UnaryOp(op=ast.Not() | ast.Invert()):
            return node.operand
        case ast.Constant(value=bool()):
            wrong.value = not node.value
        case ast.Constant(value=int()):
            wrong.value = node.value + 1
        case ast.Name(id=name) if name in _OTHER_FUNCTION:
            wrong.id = _OTHER_FUNCTION[name]
        case ast.Expr(value=ast.Call()) | ast.AugAssign() | ast.Raise() | ast.Continue():
            return ast.Pass()
        case _:
            return None
    return wrong


def _functions(code):
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield _key(inner), inner
            yield from _functions(inner)


def _key(code):
    return code.co_qualname, code.co_firstlineno
