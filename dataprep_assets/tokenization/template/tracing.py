"""Tracing a template: all that it asks of a stand-in's texts, as it writes them.

Qwen3's asks whether an answer holds `</think>`, which makes that a **trigger**. A row that has the
stand-in's outline, and no trigger, gets the same answer to each question. So the template writes
the same around its texts, and the row needs no rendering.

A value is the row's own if a `WORD` stands in it. Only what is listed here may be done with one.
Anything else, such as taking its length, makes the trace fail, and each row is rendered.
"""

import inspect
import json
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from functools import reduce, wraps
from typing import Any, NoReturn

from jinja2 import Undefined, nodes
from jinja2.runtime import Context, Macro
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer
from markupsafe import Markup

from dataprep_assets.recipe.time_limit import time_limited
from dataprep_assets.tokenization.engines import GENERATION_TAG, reference_renderer
from dataprep_assets.tokenization.template.outline import WORD

_TRIMS = {"strip", "lstrip", "rstrip", "trim"}
_SEARCHES = {"startswith": 1, "endswith": 1, "split": 2, "rsplit": 2, "replace": 3}
"""Each looks for its first argument. With more arguments than these, it would count characters."""
_ON_CONTAINERS = {
    *("length", "list", "first", "last", "reverse", "get", "keys", "values", "items"),
    *("map", "select", "reject", "selectattr", "rejectattr"),
}
"""They read no item but through a filter, a test or a look-up, and those are traced."""
_ON_ANYTHING = {
    *("default", "d", "defined", "undefined", "none", "boolean", "true", "false"),
    *("number", "integer", "string", "mapping", "iterable", "sequence"),
}
"""Filters and tests go by name alone here. So `float`, which is both, is left out."""
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "gt")},
    **{"lteq": operator.le, "gteq": operator.ge},
    **{"in": lambda item, among: item in among, "notin": lambda item, among: item not in among},
}


class Untraceable(BaseException):
    """Not an `Exception`, since some of Jinja's tests take any of those for a no."""


def _require(condition: object) -> None:
    if not condition:
        raise Untraceable


class _Sealed(Mapping[str, Any]):
    """A tool or a call's arguments. Rows differ in their keys, so it may only be written whole."""

    def __init__(self, word: str) -> None:
        self._word = word

    def __getitem__(self, key: str) -> NoReturn:
        raise Untraceable

    def __iter__(self) -> Iterator[str]:
        raise Untraceable

    def __len__(self) -> int:
        raise Untraceable


def _is_constant(value: Any) -> bool:
    """Whether it is surely the same for all rows of an outline."""
    if isinstance(value, str):
        return not WORD.search(value)
    if isinstance(value, list | tuple | dict):
        return all(map(_is_constant, value.values() if isinstance(value, dict) else value))
    return value is None or isinstance(value, int | float | range | Undefined)


def _is_own_text(value: Any) -> bool:
    return isinstance(value, str) and not _is_constant(value)


_GUARDS: dict[str, Callable[[Any], bool]] = {
    "constant": _is_constant,
    "whole": lambda value: not _is_own_text(value),
    "written": lambda value: isinstance(value, str) or _is_constant(value),
}
"""What a key has to be, what is sliced or looped over, and what is made text."""


class _Rewriter(NodeTransformer):
    """Jinja compiles these steps to plain Python, so each is sent through a filter of ours."""

    def generic_visit(self, node: Any, *arguments: Any, **options: Any) -> Any:
        node = super().generic_visit(node)
        _require(not isinstance(node, nodes.EvalContextModifier))  # It can turn escaping on.
        _require(not (getattr(node, "dyn_args", None) or getattr(node, "dyn_kwargs", None)))
        if isinstance(node, nodes.Compare):
            lefts = [node.expr, *(operand.expr for operand in node.ops)]
            pairs = zip(lefts, node.ops, strict=False)
            each: list[nodes.Expr] = [_filter(a, "compared", b.op, b.expr) for a, b in pairs]
            return reduce(nodes.And, each)
        if isinstance(node, nodes.Output | nodes.Concat):
            node.nodes = [_filter(part, "guarded", "written") for part in node.nodes]
        elif isinstance(node, nodes.For):
            node.iter = _filter(node.iter, "guarded", "whole")
        elif isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Slice):
            node.node = _filter(node.node, "guarded", "whole")
        elif isinstance(node, nodes.Pair):
            node.key = _filter(node.key, "guarded", "constant")
        elif isinstance(node, nodes.Tuple) and node.ctx != "load":
            _require(len(node.items) < 9)  # It could take a word apart.
        return node


def _filter(value: Any, name: str, how: str, *more: nodes.Expr) -> nodes.Filter:
    return nodes.Filter(value, f"<{name}>", [nodes.Const(how), *more], [], None, None)


class Tracer(ImmutableSandboxedEnvironment):
    """An engine for stand-ins. It raises `Untraceable`, or adds to its `triggers`."""

    intercepted_binops = frozenset(ImmutableSandboxedEnvironment.default_binop_table)

    def __init__(self, source: str, variables: dict[str, Any]) -> None:
        super().__init__(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        self.triggers: set[str] = set()
        del self.filters["random"], self.globals["lipsum"]
        self.filters["tojson"] = _tojson
        self.filters = {name: self._traced(name, each) for name, each in self.filters.items()}
        self.filters |= {"<compared>": self._compared, "<guarded>": _guarded}
        self.filters["string"] = lambda value: str(_guarded(value, "written"))
        self.tests = {name: self._traced(name, each) for name, each in self.tests.items()}
        tree = _Rewriter().visit(self.parse(GENERATION_TAG.sub(r"\1\2with\3", source)))
        tree.set_lineno(1).set_environment(self)
        built_ins = {"raise_exception": _raise, "strftime_now": _raise, "documents": None}
        self._template = self.from_string(tree, built_ins | variables)
        self._as_given = reference_renderer("{{ messages | tojson }}", {})

    @time_limited("the chat template")
    def render(self, messages: Any, tools: Any, add_generation_prompt: bool) -> str:
        """It writes a tool, and a call's arguments, as the one word in them."""
        return self._template.render(
            # transformers adds keys to messages before a template sees them.
            messages=json.loads(self._as_given(messages), object_hook=_with_sealed_arguments),
            tools=tools and [_Sealed(tool["function"]["name"]) for tool in tools],
            add_generation_prompt=add_generation_prompt,
        )

    def call(self, context: Context, callee: Any, /, *arguments: Any, **options: Any) -> Any:
        if not (isinstance(callee, Macro) or (callee is Namespace and not arguments)):
            method = inspect.unwrap(callee)  # The sandbox wraps `format`.
            given = [v for key, v in options.items() if key not in ("_loop_vars", "_block_vars")]
            name, owner = getattr(method, "__name__", ""), getattr(method, "__self__", None)
            self._ask(name, owner, [*arguments], given)
        return super().call(context, callee, *arguments, **options)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        _require(operator == "+" or _is_constant([left, right]))
        return super().call_binop(context, operator, left, right)

    def getitem(self, obj: Any, argument: Any) -> Any:
        _require(_is_constant(argument) and (isinstance(argument, str) or not _is_own_text(obj)))
        return super().getitem(obj, argument)

    def _traced(self, name: str, function: Any) -> Callable[..., Any]:
        """A filter or a test. Some are first handed a part of Jinja."""
        skipped = hasattr(function, "jinja_pass_arg")

        @wraps(function)
        def traced(*arguments: Any, **options: Any) -> Any:
            value, *more = arguments[skipped:]
            self._ask(name, value, more, [*options.values()])
            result = function(*arguments, **options)
            _require(not isinstance(result, Markup))  # It escapes what is added to it.
            return result

        return traced

    def _ask(self, name: str, value: Any, arguments: list[Any], options: list[Any]) -> None:
        """A method, a filter or a test is about to be applied to a value."""
        _require(_is_constant([arguments, options]))
        if name in _ON_ANYTHING or _is_constant(value):
            return
        if not isinstance(value, str):
            _require(name in _ON_CONTAINERS or (name == "tojson" and type(value) is _Sealed))
        elif name in _TRIMS:  # No datum starts or ends with whitespace.
            _require(not "".join(filter(None, arguments + options)).strip())
        else:
            _require(0 < len(arguments) <= _SEARCHES.get(name, 0) and not options)
            for sought in arguments[0] if isinstance(arguments[0], tuple) else arguments[:1]:
                self._search(value, sought)

    def _compared(self, left: Any, how: str, right: Any) -> Any:
        equality = how in ("eq", "ne")
        fixed, own = (right, left) if equality and _is_constant(right) else (left, right)
        _require(_is_constant(fixed))
        if _is_constant(own):
            pass
        elif not equality:
            _require(how in ("in", "notin") and isinstance(own, str | dict))
            if isinstance(own, str):
                self._search(own, fixed)
        elif fixed and not isinstance(fixed, int):  # Or else no text could make them equal.
            _require(isinstance(own, str))
            self._search(own, fixed)
        return _COMPARISONS[how](left, right)

    def _search(self, text: str, sought: Any) -> None:
        """Unless a datum holds all of it, no match may depend on one."""
        _require(isinstance(sought, str) and not re.search(WORD.pattern * 2, text))
        for word in WORD.finditer(text):
            beside = text[max(word.start() - 1, 0) : word.start()] + text[word.end() :][:1]
            _require(sought not in word[0] and set(beside).isdisjoint(sought))
        self.triggers.add(sought)


def _guarded(value: Any, guard: str) -> Any:
    _require(_GUARDS[guard](value))
    return value


def _tojson(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    if isinstance(value, _Sealed):
        _require(not ensure_ascii and not options)
        return value._word
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _with_sealed_arguments(found: dict[str, Any]) -> dict[str, Any]:
    if "arguments" not in found:
        return found
    _require(isinstance(found["arguments"], dict))
    return found | {"arguments": _Sealed(*found["arguments"].values())}


def _raise(*arguments: Any) -> NoReturn:
    raise Untraceable
