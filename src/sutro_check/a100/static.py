"""Upstream's static rules: a file is small, and importing it runs none of its author's code.

These accept and refuse exactly what scorer 1.2.0 does. The scorer reports only one violation, which
is the first one here. Function bodies are not checked, so a file that passes is not safe to run.
"""

import ast
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

MAX_BYTES = 20_480

_HOMES = {
    **dict.fromkeys(("cache", "lru_cache", "cached_property"), "functools"),
    **dict.fromkeys(("dataclass", "field"), "dataclasses"),
}
_DECORATORS = {
    *(f"torch.{name}" for name in ("compile", "no_grad", "inference_mode", "jit.script")),
    *(f"triton.{name}" for name in ("jit", "autotune", "heuristics")),
    *("staticmethod", "classmethod", "property"),
    *(s for name, home in _HOMES.items() if name != "field" for s in (name, f"{home}.{name}")),
}
_INERT_CALLS = {"triton.Config", "torch.device", "dataclasses.field", "field"}
_SETTINGS = {
    *("torch.manual_seed", "torch.use_deterministic_algorithms", "torch.set_printoptions"),
    *("torch.set_float32_matmul_precision", "torch.set_default_dtype", "torch.set_grad_enabled"),
    *("torch.set_num_threads", "torch.set_num_interop_threads", "torch.set_flush_denormal"),
}
_TRUSTED = _DECORATORS | _INERT_CALLS | _SETTINGS
_RESERVED = {name.partition(".")[0] for name in _TRUSTED}
_METADATA = {"__all__", "__version__", "__author__", "__doc__", "__slots__", "__constants__"}
_CLASS_HOOKS = {"__init_subclass__", "__class_getitem__", "__set_name__", "__mro_entries__"}

_LITERAL_PARTS = (
    *(ast.Constant, ast.Tuple, ast.List, ast.Set, ast.Dict, ast.expr_context),
    *(ast.UnaryOp, ast.BinOp, ast.BoolOp, ast.unaryop, ast.operator, ast.boolop),
)
_INERT_PARTS = (
    *_LITERAL_PARTS,
    *(ast.Name, ast.Attribute, ast.Subscript, ast.Slice, ast.Starred, ast.IfExp),
    *(ast.Compare, ast.cmpop, ast.JoinedStr, ast.FormattedValue),
    *(ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp, ast.comprehension),
)
_TYPE_CHECKING = ("TYPE_CHECKING", "typing.TYPE_CHECKING")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_MOVE_IT = "move it into a function"


class Violation(NamedTuple):
    line: int | None
    """None for a violation of the whole file."""
    what: str

    def at(self, file_name: str) -> str:
        return f"{file_name}:{self.line}: {self.what}" if self.line else f"{file_name} {self.what}"


def parse(source: bytes) -> ast.Module | Violation:
    if len(source) > MAX_BYTES:
        return Violation(None, f"has {len(source):,} bytes, and the limit is {MAX_BYTES:,}")
    try:
        with warnings.catch_warnings(action="ignore"):  # of odd escapes, which are no violation
            return ast.parse(source)
    except SyntaxError as error:
        return Violation(error.lineno, f"does not parse: {error.msg}")
    except (ValueError, RecursionError, MemoryError) as error:  # a zero byte, or deep nesting
        return Violation(None, f"does not parse: {error}")


def violations(source: bytes, function: str | None) -> list[Violation]:
    """Every violation, in the order of the file. With no `function`, none need be defined."""
    if isinstance(module := parse(source), Violation):
        return [module]
    found = list(_Scope(_origins(module)).block(module.body))
    if function is not None and function not in functions(module):
        found.append(Violation(None, f"does not define {function}() at its top level"))
    return found


def functions(module: ast.Module) -> list[str]:
    return [node.name for node in module.body if isinstance(node, _FUNCTIONS)]


def spelling(node: ast.AST) -> str:
    """A name such as "torch.jit.script". Empty for any other expression."""
    tail = ""
    while isinstance(node, ast.Attribute):
        tail = f".{node.attr}{tail}"
        node = node.value
    return node.id + tail if isinstance(node, ast.Name) else ""


def _origins(module: ast.Module) -> dict[str, str]:
    """What each name that a top-level import binds stands for."""
    origins: dict[str, str] = {}
    for node in module.body:
        if isinstance(node, ast.Import):
            origins |= {alias.asname: alias.name for alias in node.names if alias.asname}
        elif isinstance(node, ast.ImportFrom) and node.module:
            origins |= {a.asname or a.name: f"{node.module}.{a.name}" for a in node.names}
    return origins


@dataclass(frozen=True)
class _Scope:
    """The body of the module or of a class."""

    origins: dict[str, str]
    in_class: bool = False
    properties: frozenset[str] = frozenset()

    def block(self, statements: Iterable[ast.stmt]) -> Iterator[Violation]:
        for statement in statements:
            yield from self._statement(statement)

    def _statement(self, node: ast.stmt) -> Iterator[Violation]:
        match node:
            case ast.Pass() | ast.Expr(value=ast.Constant()):
                pass
            case ast.Import() | ast.ImportFrom():
                yield from _at(node, *(_import_violation(node, alias) for alias in node.names))
            case ast.Expr(value=ast.Call() as call) if spelling(call.func) in _SETTINGS:
                yield from _at(node, self._running(_arguments(call)))
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                yield from self._function(node)
            case ast.ClassDef():
                yield from self._class(node)
            case ast.Assign(targets, value):
                bindings = (_binding_violation(target, value) for target in targets)
                yield from _at(node, *bindings, self._running([value]))
            case ast.AnnAssign(target, annotation, value):
                binding = _binding_violation(target, value)
                yield from _at(node, binding, self._running([value, annotation]))
            case ast.If(test, orelse=[]) if not self.in_class and _is_main_guard(test):
                pass
            case ast.If(test, body, []) if spelling(test) in _TYPE_CHECKING:
                yield from self.block(body)
            case ast.Try(body, handlers, orelse, finalbody) if not self.in_class:
                names = (_name_violation(handler.name) for handler in handlers if handler.name)
                yield from _at(node, self._running(handler.type for handler in handlers), *names)
                for block in (body, orelse, finalbody, *(handler.body for handler in handlers)):
                    yield from self.block(block)
            case _:
                yield Violation(node.lineno, _forbidden(node))

    def _function(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> Iterator[Violation]:
        if node.name in _RESERVED or (node.name.startswith("__") and not self.in_class):
            yield Violation(node.lineno, f"the name {node.name} is reserved: choose another")
        for decorator in node.decorator_list:
            yield from _at(decorator, self._decorator_violation(decorator))
        given = node.args
        parameters = [*given.posonlyargs, *given.args, *given.kwonlyargs, given.vararg, given.kwarg]
        annotations = [parameter.annotation for parameter in parameters if parameter]
        yield from _at(node, self._running([*_defaults(given), *annotations, node.returns]))

    def _class(self, node: ast.ClassDef) -> Iterator[Violation]:
        plain = replace(self, properties=frozenset())
        yield from _at(
            node,
            _name_violation(node.name),
            "a class may have no keywords, such as metaclass=" if node.keywords else None,
            self._running(node.bases),
            *map(plain._decorator_violation, node.decorator_list),
        )
        properties = frozenset(
            method.name
            for method in node.body
            if isinstance(method, _FUNCTIONS)
            for decorator in method.decorator_list
            if spelling(decorator) == "property" and not plain._decorator_violation(decorator)
        )
        for statement in node.body:
            if isinstance(statement, _FUNCTIONS) and statement.name in _CLASS_HOOKS:
                what = f"the class has {statement.name} (line {statement.lineno})"
                yield Violation(node.lineno, f"{what}, which Python can call at import")
            yield from _Scope(self.origins, True, properties)._statement(statement)

    def _decorator_violation(self, node: ast.expr) -> str | None:
        match node:
            case ast.Attribute(owner, "setter" | "getter" | "deleter"):
                if isinstance(owner, ast.Name) and owner.id in self.properties:
                    return None
            case ast.Call(called) if self._meaning(called) in _DECORATORS:
                return self._running(_arguments(node))
            case _ if self._meaning(node) in _DECORATORS:
                return None
        name = spelling(node.func if isinstance(node, ast.Call) else node) or "…"
        return f"@{name} is not an allowed decorator; those are {', '.join(sorted(_DECORATORS))}"

    def _running(self, expressions: Iterable[ast.AST | None]) -> str | None:
        """Describes a part of these expressions that could run code at import.

        None if none could.
        """
        waiting = [*expressions]
        while waiting:
            match node := waiting.pop():
                case None:
                    pass
                case ast.Lambda(parameters):
                    waiting += _defaults(parameters)
                case ast.Call(called) if self._meaning(called) in _INERT_CALLS:
                    waiting += _arguments(node)
                case ast.Call(called):
                    return f"it calls {spelling(called) or 'a function'}() at import: {_MOVE_IT}"
                case _ if isinstance(node, _INERT_PARTS):
                    waiting += ast.iter_child_nodes(node)
                case _:
                    kind = ":=" if isinstance(node, ast.NamedExpr) else type(node).__name__.lower()
                    return f"it uses `{kind}` at import: {_MOVE_IT}"
        return None

    def _meaning(self, node: ast.expr) -> str:
        return self.origins.get(spelling(node), spelling(node))


def _at(node: ast.stmt | ast.expr, *found: str | None) -> Iterator[Violation]:
    return (Violation(node.lineno, what) for what in found if what)


def _arguments(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def _defaults(parameters: ast.arguments) -> list[ast.expr | None]:
    return [*parameters.defaults, *parameters.kw_defaults]


def _is_main_guard(test: ast.expr) -> bool:
    match test:
        case ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")]):
            return True
        case ast.Compare(ast.Constant("__main__"), [ast.Eq()], [ast.Name("__name__")]):
            return True
    return False


def _name_violation(name: str) -> str | None:
    free = name in _METADATA if name.startswith("__") else name not in _RESERVED
    return None if free else f"the name {name} is reserved: choose another"


def _import_violation(node: ast.Import | ast.ImportFrom, alias: ast.alias) -> str | None:
    package = alias.name.partition(".")[0]
    name = alias.asname or package
    if isinstance(node, ast.Import):
        genuine = name == package
    else:  # upstream accepts `from . import torch`: the module and `_HOMES.get(name)` are both None
        genuine = name == alias.name and node.module == _HOMES.get(name)
    if name.startswith("__") or (name in _RESERVED and not genuine):
        return f"the import binds the reserved name {name}: choose another with `as`"
    return None


def _binding_violation(target: ast.expr, value: ast.expr | None) -> str | None:
    match target, value:
        case ast.Name(name), ast.Constant(None) if name in _RESERVED:
            return None  # as after an optional import
        case ast.Name(name), _:
            return _name_violation(name)
        case ast.Tuple(parts) | ast.List(parts), _ if all(isinstance(p, ast.Name) for p in parts):
            return next(filter(None, (_name_violation(spelling(part)) for part in parts)), None)
    name = spelling(target)
    if not name.startswith("torch.") or name in _TRUSTED or name == "torch.jit":
        return f"at import, only plain names and torch's flags may be assigned: {_MOVE_IT}"
    if value is None or not all(isinstance(part, _LITERAL_PARTS) for part in ast.walk(value)):
        return f"{name} may be set only to a literal"
    return None


def _forbidden(node: ast.stmt) -> str:
    match node:
        case ast.Expr(ast.Call(called)):
            what = f"it calls {spelling(called) or 'a function'}() at import"
        case ast.If():
            what = "this `if` is neither a main guard nor `if TYPE_CHECKING`, or has an `else`"
        case _:
            what = f"this statement ({type(node).__name__}) would run at import"
    return f'{what}: {_MOVE_IT}, or under `if __name__ == "__main__":`'
