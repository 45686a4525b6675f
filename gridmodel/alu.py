"""What each instruction computes, for interpreters compiled by numba."""

import numpy as np

from sutro_check.base.jit import jit
from sutro_check.gridmodel.machine import NAN, OPCODES, PREDICATES

_COPY, _SELECT = OPCODES["copy"], OPCODES["select"]
_ADD, _SUB, _MUL, _DIV = (OPCODES[op] for op in ("add", "sub", "mul", "div"))
_AND, _OR, _XOR, _NOT, _ABS = (OPCODES[op] for op in ("and", "or", "xor", "not", "abs"))
_LT, _LE, _GT, _GE, _EQ, _NE = (OPCODES[predicate] for predicate in PREDICATES)


@jit
def result(op: int, a: np.uint32, b: np.uint32, c: np.uint32) -> np.uint32:
    """The result of any opcode but `set`, `recv` and `send`. Unused sources may be anything."""
    left, right = np.uint32(a).view(np.float32), np.uint32(b).view(np.float32)
    if op == _ADD:
        return _word(left + right)
    if op == _MUL:
        return _word(left * right)
    if op == _SUB:
        return _word(left - right)
    if op == _DIV:
        return _word(left / right)
    if op == _COPY:
        return a
    if op == _SELECT:
        return b if a else c
    if _LT <= op <= _NE:
        return np.uint32(_compare(op, left, right))
    return np.uint32(_bitwise(op, a, b))


@jit
def _word(value: np.float32) -> np.uint32:
    return np.uint32(NAN) if np.isnan(value) else np.float32(value).view(np.uint32)


@jit
def _compare(op: int, left: np.float32, right: np.float32) -> np.bool_:
    if op == _LT:
        return left < right
    if op == _LE:
        return left <= right
    if op == _GT:
        return left > right
    if op == _GE:
        return left >= right
    equal: np.bool_ = left == right
    return equal if op == _EQ else ~equal


@jit
def _bitwise(op: int, left: np.uint32, right: np.uint32) -> np.uint32:
    if op == _AND:
        return left & right
    if op == _OR:
        return left | right
    if op == _XOR:
        return left ^ right
    if op == _NOT:
        return ~left
    if op == _ABS:
        return left & np.uint32(0x7FFF_FFFF)
    raise NotImplementedError("alu.result has no branch for one of the program's operations")
