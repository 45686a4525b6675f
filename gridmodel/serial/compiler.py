"""Hot loops as machine code, through LLVM: a loop for each loop, and no fast-math."""

import ctypes
import threading
from typing import Any

import numpy as np
from llvmlite import binding, ir

from sutro_check.gridmodel.machine import NAN, OPS, UPSTREAM_OPS
from sutro_check.gridmodel.serial.nodes import Instruction
from sutro_check.gridmodel.serial.sweeps import extent
from sutro_check.gridmodel.serial.table import DST, ProgramTable

_FLOAT, _WORD, _INDEX = ir.FloatType(), ir.IntType(32), ir.IntType(64)
_ARITHMETIC = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv"}
_BITWISE = {"and": "and_", "or": "or_", "xor": "xor", "not": "not_"}
_ORDERED = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}
_MAGNITUDE, _INFINITY = 0x7FFF_FFFF, 0x7F80_0000
_SIGNATURE = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5, ctypes.c_int64, ctypes.c_int64)
_LLVM = threading.Lock()


class CompiledLoop:
    def __init__(self, engine: Any) -> None:
        self._engine = engine  # owns the machine code
        self._function = _SIGNATURE(engine.get_function_address("run"))

    def run(self, pointers: list[int], first: int, end: int) -> None:
        """The passes from `first` up to `end`, at least one, with the GIL released.

        `pointers` are to the interpreter's memory, tape, output, heads and passes.
        """
        self._function(*pointers, first, end)


def compile_loop(table: ProgramTable, scope: int, optimise: bool) -> CompiledLoop:
    """Compiles the loop of that scope. It may be at any depth, but must run at least once."""
    source, level = str(_Emitter(table, scope).module), 2 if optimise else 0
    with _LLVM:
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        target = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
            cpu=binding.get_host_cpu_name(),
            features=binding.get_host_cpu_features().flatten(),
            opt=level,
            jit=True,
        )
        # This uses LLVM's global context, which is never freed. The garbage collector could free a
        # private one before its engine, and crash. llvmlite's own lock keeps numba's calls apart.
        module = binding.parse_assembly(source)
        module.triple, module.data_layout = target.triple, str(target.target_data)
        passes = binding.create_pass_builder(target, binding.create_pipeline_tuning_options(level))
        passes.getModulePassManager().run(module, passes)
        engine = binding.create_mcjit_compiler(module, target)
        engine.finalize_object()
    return CompiledLoop(engine)


class _Emitter:
    def __init__(self, table: ProgramTable, scope: int) -> None:
        self.table, self.scopes = table, table.outline.scopes
        self.module = ir.Module()
        pointers = [_FLOAT.as_pointer()] * 3 + [_INDEX.as_pointer()] * 2
        signature = ir.FunctionType(ir.VoidType(), [*pointers, _INDEX, _INDEX])
        function = ir.Function(self.module, signature, "run")
        for argument in function.args[: len(pointers)]:
            argument.add_attribute("noalias")
        self.memory, self.tape, self.output, self.heads, passes, first, end = function.args
        self.b = b = ir.IRBuilder(function.append_basic_block())
        # Upstream's operations can't observe a NaN's sign or payload. A program that has no others
        # skips replacing each NaN result by `NAN`.
        self.exact_nans = any(table.counts[op] for op in OPS if op not in UPSTREAM_OPS)

        span = self.scopes[scope].first, self.scopes[scope].end
        inside = table.operands.where(slice(*np.searchsorted(table.operands.instructions, span)))
        self.operands = {
            (instruction, slot): (address, table.sweeps[sweep])
            for instruction, slot, _, address, sweep in np.transpose(inside).tolist()
        }
        self.counters: list[Any] = []
        around = scope
        while around := self.scopes[around].parent:
            self.counters.insert(0, b.load(b.gep(passes, [_INDEX(around)])))
        self.registers = {address: b.alloca(_FLOAT) for address in self._unaliased()}
        for address, register in self.registers.items():
            b.store(b.load(b.gep(self.memory, [_INDEX(address)])), register)
        self._loop(scope, first, end)
        for address, register in self.registers.items():
            b.store(b.load(register), b.gep(self.memory, [_INDEX(address)]))
        b.ret_void()

    def _unaliased(self) -> list[int]:
        """The fixed words that no moving operand can reach: they may live in registers."""
        distinct = set(self.operands.values())
        fixed = np.array(sorted(address for address, sweep in distinct if not sweep), np.int64)
        aliased = np.zeros(fixed.size, bool)
        for address, sweep in distinct:
            if sweep:
                low, high = extent(sweep)
                aliased[slice(*fixed.searchsorted([address + low, address + high + 1]))] = True
        return list(fixed[~aliased].tolist())

    def _loop(self, number: int, first: Any, end: Any) -> int:
        """Emits a loop. Returns the number of the next scope that is not inside it."""
        b, scope = self.b, self.scopes[number]
        runs = scope.executions and scope.period
        if runs:
            before, body = b.block, b.append_basic_block()
            b.branch(body)
            b.position_at_end(body)
            counter = b.phi(_INDEX)
            counter.add_incoming(first, before)
            self.counters.append(counter)
        at, inner = scope.first, number + 1
        while inner < len(self.scopes) and self.scopes[inner].parent == number:
            child = self.scopes[inner]
            self._instructions(at, child.first)
            at, inner = child.end, self._loop(inner, _INDEX(0), _INDEX(child.passes))
        self._instructions(at, scope.end)
        if runs:
            following = b.add(self.counters.pop(), _INDEX(1), flags=["nsw", "nuw"])
            counter.add_incoming(following, b.block)
            after = b.append_basic_block()
            b.cbranch(b.icmp_unsigned("<", following, end), body, after)
            b.position_at_end(after)
        return inner

    def _instructions(self, first: int, end: int) -> None:
        for number in range(first, end):
            if self.table.executions[number]:
                node = self.table.outline.instructions[number]
                slots = range(len(node.src or ()))
                sources = [self.b.load(self._pointer(number, slot)) for slot in slots]
                result = self.b.bitcast(self._result(node, sources), _FLOAT)
                sent = node.op == "send"
                place = self._advance(self.output, 1) if sent else self._pointer(number, DST)
                self.b.store(result, place)

    def _pointer(self, instruction: int, slot: int) -> Any:
        b, (address, sweep) = self.b, self.operands[instruction, slot]
        if not sweep and address in self.registers:
            return self.registers[address]
        index = _INDEX(address)
        for axis in sorted(sweep, key=lambda axis: axis.depth):
            moved = b.mul(self.counters[axis.depth - 1], _INDEX(axis.stride), flags=["nsw"])
            index = b.add(index, moved, flags=["nsw"])
        return b.gep(self.memory, [index], inbounds=True)

    def _advance(self, tape: Any, which: int) -> Any:
        """A pointer to a tape's next word."""
        b = self.b
        head = b.gep(self.heads, [_INDEX(which)])
        position = b.load(head)
        b.store(b.add(position, _INDEX(1)), head)
        return b.gep(tape, [position])

    def _result(self, node: Instruction, floats: list[Any]) -> Any:
        b, op = self.b, node.op
        if op in _ARITHMETIC:
            return self._word(getattr(b, _ARITHMETIC[op])(*floats))
        if op == "cmp":
            if node.predicate == "ne":
                return b.zext(b.fcmp_unordered("!=", *floats), _WORD)
            return b.zext(b.fcmp_ordered(_ORDERED[node.predicate or "lt"], *floats), _WORD)
        if op == "set":
            return _WORD(node.imm)
        if op == "recv":
            return b.load(self._advance(self.tape, 0))
        if op in ("copy", "send"):
            return floats[0]
        words = [b.bitcast(value, _WORD) for value in floats]
        if op == "select":
            return b.select(b.icmp_unsigned("!=", words[0], _WORD(0)), *floats[1:])
        if op == "abs":
            return b.and_(words[0], _WORD(_MAGNITUDE))
        if op in _BITWISE:
            return getattr(b, _BITWISE[op])(*words)
        raise NotImplementedError(f"the compiler of hot loops has no branch for `{op}`")

    def _word(self, value: Any) -> Any:
        """A float result as it is stored.

        The test for NaN is on integers. LLVM may drop a test on floats, as it takes any NaN for any
        other.
        """
        if not self.exact_nans:
            return value
        b, word = self.b, self.b.bitcast(value, _WORD)
        is_nan = b.icmp_unsigned(">", b.and_(word, _WORD(_MAGNITUDE)), _WORD(_INFINITY))
        return b.select(is_nan, _WORD(NAN), word)
