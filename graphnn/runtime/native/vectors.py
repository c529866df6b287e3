"""Elementwise operations as vector instructions: some directly, the others through their lowered forms."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from graphnn.graph import Node, Op, Placeholder, as_node, scalar_of, upstream
from graphnn.ops import arithmetic, bits, logic
from graphnn.ops.kinds import Elementwise
from graphnn.runtime.native import avx512
from graphnn.runtime.native.assembler import Assembler, Operand

_ON_FLOATS: dict[Op, str] = {
    arithmetic.add: "fadd",
    arithmetic.subtract: "fsub",
    arithmetic.multiply: "fmul",
    arithmetic.divide: "fdiv",
    arithmetic.negative: "fneg",
}
_INTRINSICS: dict[Op, str] = {
    arithmetic.absolute: "fabs",
    arithmetic.ceil: "ceil",
    arithmetic.copysign: "copysign",
    arithmetic.floor: "floor",
    arithmetic.rint: "rint",
    arithmetic.sqrt: "sqrt",
    arithmetic.trunc: "trunc",
    bits.multiply_add: "fmuladd",
}
_COMPARISONS: dict[Op, str] = {
    logic.less: "olt",
    logic.less_equal: "ole",
    logic.greater: "ogt",
    logic.greater_equal: "oge",
    logic.equal: "oeq",
    logic.not_equal: "une",
}
_ON_CONDITIONS: dict[Op, str] = {logic.logical_and: "and", logic.logical_or: "or", logic.logical_xor: "xor"}
_ON_BITS: dict[Op, str] = {
    bits.bits_and: "and",
    bits.bits_or: "or",
    bits.bits_add: "add",
    bits.bits_subtract: "sub",
    bits.shift_left: "shl",
    bits.shift_right: "lshr",
}
_DIRECT = {*_ON_FLOATS, *_INTRINSICS, *_COMPARISONS, *_ON_CONDITIONS, *_ON_BITS, logic.where, bits.rarely}


class _Form(NamedTuple):
    arguments: list[Node]
    result: Node


_forms: WeakKeyDictionary[Op, dict[bool, _Form]] = WeakKeyDictionary()
_lengths: WeakKeyDictionary[Op, int | None] = WeakKeyDictionary()


def _form(op: Any, avx_512: bool = False) -> _Form:
    forms, special = _forms.setdefault(op, {}), avx_512 and op in avx512.LOWERED
    if special not in forms:
        arguments: list[Node] = [Placeholder() for _ in range(op.arity)]
        lowered = avx512.LOWERED[op] if special else op.lowered
        forms[special] = _Form(arguments, as_node(lowered(*arguments)))
    return forms[special]


def code_length(op: Op) -> int | None:
    """About how many instructions the operation takes, or None if it has no machine code."""
    if op in _DIRECT:
        return 1
    if op not in _lengths:
        _lengths[op] = None
        if isinstance(op, Elementwise) and op.lowered and op.arity:
            form = _form(op)
            inner = [
                n for n in upstream([form.result]) if scalar_of(n) is None and not isinstance(n, Placeholder)
            ]
            lengths = [code_length(node.op) for node in inner]
            _lengths[op] = None if None in lengths else sum(filter(None, lengths))
        elif isinstance(op, Elementwise) and op.c_name and _c_function(op.c_name):
            _lengths[op] = 20
    return _lengths[op]


@cache
def _c_function(name: str) -> int | None:
    library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    return ctypes.cast(library[name], ctypes.c_void_p).value if hasattr(library, name) else None


class Value(NamedTuple):
    """Conditions stay as bits for as long as they can."""

    name: str
    is_condition: bool = False


class Vectors:
    """Writes operations on `lanes` floats at a time; with one lane, on plain scalars."""

    def __init__(self, code: Assembler, lanes: int, avx_512: bool = False) -> None:
        self._avx_512 = avx_512 and lanes >= 8
        self.code, self.lanes = code, lanes
        self.floats, self._integers, self._bits = self.of("double"), self.of("i64"), self.of("i1")
        self._suffix = f"v{lanes}f64" if lanes > 1 else "f64"

    def of(self, kind: str) -> str:
        return f"<{self.lanes} x {kind}>" if self.lanes > 1 else kind

    def literal(self, number: float) -> str:
        text = f"0x{bits.bits_of(number):016X}"
        return f"splat (double {text})" if self.lanes > 1 else text

    def splat(self, scalar: Operand, kind: str = "double") -> str:
        if self.lanes == 1:
            return str(scalar)
        vector = self.of(kind)
        one = self.code.pure(f"insertelement {vector} poison, {kind} {scalar}, i32 0")
        return self.code.pure(
            f"shufflevector {vector} {one}, {vector} poison, {self.of('i32')} zeroinitializer"
        )

    def first_lanes(self, count: Operand) -> str:
        """The condition that holds in the first `count` lanes."""
        numbers = ", ".join(f"i64 {lane}" for lane in range(self.lanes))
        return self.code.pure(f"icmp slt {self._integers} <{numbers}>, {self.splat(count, 'i64')}")

    def select(self, condition: str, x: str, y: str) -> str:
        return self.code.pure(f"select {self._bits} {condition}, {self.floats} {x}, {self.floats} {y}")

    def number(self, value: Value) -> str:
        return self.select(value.name, self.literal(1), self.literal(0)) if value.is_condition else value.name

    def condition(self, value: Value) -> str:
        if value.is_condition:
            return value.name
        return self.code.pure(f"fcmp une {self.floats} {value.name}, {self.literal(0)}")

    def gather(self, address: str, stride: int, mask: str) -> str:
        """Load the floats that lie `stride` apart, where the mask holds."""
        offsets = ", ".join(f"i64 {lane * stride}" for lane in range(self.lanes))
        pointers = self.code.let(f"getelementptr double, ptr {address}, {self._integers} <{offsets}>")
        arguments = (
            (self.of("ptr"), f"align 8 {pointers}"),
            (self._bits, mask),
            (self.floats, "zeroinitializer"),
        )
        return self.code.let(
            self.code.intrinsic(self.floats, f"masked.gather.{self._suffix}.v{self.lanes}p0", *arguments)
        )

    def store_first(self, address: str, value: str, count: Operand) -> None:
        """Store the first `count` lanes. Masked stores are slow on many processors, so a full vector avoids them."""
        code = self.code
        with code.when(code.less(self.lanes - 1, count)):
            code.write(address, 0, value, self.floats)
        with code.when(code.less(count, self.lanes)):
            arguments = (
                (self.floats, value),
                ("ptr", f"align 8 {address}"),
                (self._bits, self.first_lanes(count)),
            )
            code.do(code.intrinsic("void", f"masked.store.{self._suffix}.p0", *arguments))

    def folded(self, vector: str, lanes: int, op: Op = arithmetic.add) -> str:
        """Combine the halves of a vector with each other until `lanes` are left."""
        whole = self
        while whole.lanes > lanes:
            half = Vectors(self.code, whole.lanes // 2)
            vector = half.apply(op, [Value(whole._part(vector, n, half)) for n in (0, half.lanes)]).name
            whole = half
        return vector

    def _part(self, vector: str, start: int, part: Vectors) -> str:
        if part.lanes == 1:
            return self.code.pure(f"extractelement {self.floats} {vector}, i32 {start}")
        lanes = ", ".join(f"i32 {start + lane}" for lane in range(part.lanes))
        return self.code.pure(
            f"shufflevector {self.floats} {vector}, {self.floats} poison, {part.of('i32')} <{lanes}>"
        )

    def apply(self, op: Any, operands: Sequence[Value]) -> Value:
        """No product is fused with a sum unless it says so, so plain arithmetic matches NumPy to the bit."""
        pure, floats = self.code.pure, self.floats
        if op in _ON_CONDITIONS:
            return Value(
                pure(f"{_ON_CONDITIONS[op]} {self._bits} {', '.join(map(self.condition, operands))}"), True
            )
        if op is logic.where:
            return Value(self.select(self.condition(operands[0]), *map(self.number, operands[1:])))
        if self._avx_512 and op in avx512.INSTRUCTIONS:
            return Value(self._by_eights(avx512.INSTRUCTIONS[op], list(map(self.number, operands))))
        if op not in _DIRECT and op.lowered:
            form = _form(op, self._avx_512)
            return self._expand(form.result, dict(zip(form.arguments, operands, strict=True)))
        numbers = [self.number(operand) for operand in operands]
        if op in _ON_FLOATS:
            return Value(pure(f"{_ON_FLOATS[op]} {floats} {', '.join(numbers)}"))
        if op in _COMPARISONS:
            return Value(pure(f"fcmp {_COMPARISONS[op]} {floats} {', '.join(numbers)}"), True)
        if op in _INTRINSICS:
            typed = [(floats, number) for number in numbers]
            return Value(pure(self.code.intrinsic(floats, f"{_INTRINSICS[op]}.{self._suffix}", *typed)))
        if op in _ON_BITS:
            x, y = (pure(f"bitcast {floats} {number} to {self._integers}") for number in numbers)
            result = pure(f"{_ON_BITS[op]} {self._integers} {x}, {y}")
            return Value(pure(f"bitcast {self._integers} {result} to {floats}"))
        return Value(self._call_per_lane(op.c_name, numbers))

    def _by_eights(self, write: Callable[..., str], operands: Sequence[str]) -> str:
        if self.lanes == 8:
            return write(self.code, *operands)
        half = Vectors(self.code, self.lanes // 2)
        low, high = (
            half._by_eights(write, [self._part(x, n, half) for x in operands]) for n in (0, half.lanes)
        )
        lanes = ", ".join(f"i32 {lane}" for lane in range(self.lanes))
        return self.code.pure(
            f"shufflevector {half.floats} {low}, {half.floats} {high}, {self.of('i32')} <{lanes}>"
        )

    def _expand(self, result: Node, values: dict[Node, Value]) -> Value:
        def needed(node: Node) -> Sequence[Node]:
            return () if node in values else node.predecessors[:: 2 if node.op is bits.rarely else 1]

        for node in upstream([result], needed):
            if node in values:
                continue
            if (number := scalar_of(node)) is not None:
                values[node] = Value(self.literal(number))
            elif node.op is bits.rarely:
                values[node] = self._rarely(node, values)
            else:
                values[node] = self.apply(node.op, [values[operand] for operand in node.predecessors])
        return values[result]

    def _rarely(self, node: Node, values: dict[Node, Value]) -> Value:
        code, (test, slow, fast) = self.code, node.predecessors
        condition, usual = self.condition(values[test]), self.number(values[fast])

        def mended() -> str:
            return self.select(condition, self.number(self._expand(slow, values.copy())), usual)

        mask = code.let(f"bitcast {self._bits} {condition} to i{self.lanes}")
        return Value(code.unless(code.let(f"icmp ne i{self.lanes} {mask}, 0"), self.floats, usual, mended))

    def _call_per_lane(self, name: str, numbers: Sequence[str]) -> str:
        code = self.code
        slots = [code.stack_slot(self.floats) for _ in numbers]
        for slot, number in zip(slots, numbers, strict=True):
            code.write(slot, 0, number, self.floats)
        with code.loop(self.lanes) as lane:
            arguments = ", ".join(f"double {code.read(slot, lane, 'double')}" for slot in slots)
            result = code.let(f"call double inttoptr (i64 {_c_function(name)} to ptr)({arguments})")
            code.write(slots[0], lane, result, "double")
        return code.read(slots[0], 0, self.floats)
