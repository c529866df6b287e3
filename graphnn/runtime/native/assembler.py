"""Writing one kernel as LLVM IR text, which is many times quicker than building it from objects.

Every kernel takes its instruction record, the thread's frame, and the shared and block memory. It ends by
jumping to the kernel of the next record, whose first word is that kernel's address.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from typing import TypeAlias

Operand: TypeAlias = str | int
"""The name of an SSA value, or an integer literal."""

_PARAMETERS = "ptr noalias %record, ptr %frame, ptr noalias %shared, ptr noalias %block"
_SELDOM = ', !prof !{!"branch_weights", i32 1, i32 2000}'


class Slot(IntEnum):
    """The words of a frame. The addresses of the arrays with rows follow, and then their lengths."""

    SHARED = 0
    BLOCK = 1
    TOTALS = 2
    COUNT = 3
    """The rows in the current block."""
    FIRST = 4
    STOP = 5
    """The block's first row, and the end of its chunk."""
    JOB = 6
    ARRAYS = 7


class Assembler:
    """With `baked` words, a kernel has them as constants and its record is only its address."""

    def __init__(self, baked: Sequence[int] | None = None) -> None:
        self.declarations: dict[str, None] = {}
        self._baked = baked
        self._words_read = 0
        self._slots: list[str] = []
        self._lines: list[str] = []
        self._known: dict[str, str] = {}
        self._label = "entry"

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def let(self, expression: str) -> str:
        name = f"%v{len(self._lines)}"
        self._lines.append(f"{name} = {expression}")
        return name

    def pure(self, expression: str) -> str:
        """Like `let`, for an expression that need not be computed twice."""
        name = self._known.get(expression)
        if name is None:
            name = self._known[expression] = self.let(expression)
        return name

    def intrinsic(self, result: str, name: str, *arguments: tuple[str, Operand]) -> str:
        """The text of a call to one of LLVM's built-in functions."""
        self.declarations[f"declare {result} @llvm.{name}({', '.join(kind for kind, _ in arguments)})"] = None
        return f"call {result} @llvm.{name}({', '.join(f'{kind} {value}' for kind, value in arguments)})"

    def stack_slot(self, kind: str) -> str:
        self._slots.append(f"%s{len(self._slots)} = alloca {kind}")
        return f"%s{len(self._slots) - 1}"

    def word(self) -> Operand:
        """The next word of the record."""
        self._words_read += 1
        if self._baked is not None:
            return self._baked[self._words_read - 1]
        return self.read("%record", self._words_read)

    def words(self, count: int) -> list[Operand]:
        return [self.word() for _ in range(count)]

    def at(self, base: str, offset: Operand) -> str:
        """The address `offset` words or floats past `base`."""
        return base if offset == 0 else self.pure(f"getelementptr inbounds double, ptr {base}, i64 {offset}")

    def read(self, base: str, offset: Operand, kind: str = "i64") -> str:
        return self.let(f"load {kind}, ptr {self.at(base, offset)}, align 8")

    def write(self, base: str, offset: Operand, value: Operand, kind: str = "i64") -> None:
        self.do(f"store {kind} {value}, ptr {self.at(base, offset)}, align 8")

    def pointer(self, address: Operand) -> str:
        return self.pure(f"inttoptr i64 {address} to ptr")

    def copy(self, target: str, source: str, floats: Operand) -> None:
        arguments = (("ptr", target), ("ptr", source), ("i64", self.times(floats, 8)), ("i1", 0))
        self.do(self.intrinsic("void", "memcpy.p0.p0.i64", *arguments))

    def plus(self, a: Operand, b: Operand) -> Operand:
        return b if a == 0 else a if b == 0 else self.pure(f"add nsw i64 {a}, {b}")

    def minus(self, a: Operand, b: Operand) -> Operand:
        return a if b == 0 else self.pure(f"sub nsw i64 {a}, {b}")

    def times(self, a: Operand, b: Operand) -> Operand:
        return 0 if 0 in (a, b) else a if b == 1 else self.pure(f"mul nsw i64 {a}, {b}")

    def less(self, a: Operand, b: Operand) -> str:
        return self.pure(f"icmp slt i64 {a}, {b}")

    def smaller(self, a: Operand, b: Operand) -> str:
        return self.pure(f"select i1 {self.less(a, b)}, i64 {a}, i64 {b}")

    def _begin(self, label: str) -> None:
        self._lines.append(f"{label}:")
        self._label = label

    @contextmanager
    def loop(
        self, stop: Operand, step: Operand = 1, carrying: tuple[str, list[str]] | None = None
    ) -> Iterator[Operand]:
        """Count from 0 up to `stop`, which must be positive.

        `carrying` is a type and a list of values. The body replaces them, and the next turn finds those.
        """
        if isinstance(stop, int) and isinstance(step, int) and stop <= step:
            yield 0
            return
        name, before = f"loop{len(self._lines)}", self._label
        self.do(f"br label %{name}")
        self._begin(name)
        phis = len(self._lines)
        self.do("")
        kind, carried = carrying or ("", [])
        first = carried.copy()
        carried[:] = [f"%{name}.{number}" for number in range(len(first))]
        yield f"%{name}.i"
        following = self.let(f"add nuw nsw i64 %{name}.i, {step}")
        self._lines[phis] = f"%{name}.i = phi i64 [0, %{before}], [{following}, %{self._label}]"
        for number, (old, new) in enumerate(zip(first, carried, strict=True)):
            self._lines[phis] += (
                f"\n%{name}.{number} = phi {kind} [{old}, %{before}], [{new}, %{self._label}]"
            )
        self.do(f"br i1 {self.less(following, stop)}, label %{name}, label %{name}.end")
        self._begin(f"{name}.end")

    @contextmanager
    def when(self, condition: str, is_rare: bool = False) -> Iterator[None]:
        name, known = f"when{len(self._lines)}", self._known.copy()
        self.do(f"br i1 {condition}, label %{name}, label %{name}.end{_SELDOM * is_rare}")
        self._begin(name)
        yield
        if not self._lines[-1].startswith("ret"):
            self.do(f"br label %{name}.end")
        self._begin(f"{name}.end")
        self._known = known

    def unless(self, rare: str, kind: str, usual: str, otherwise: Callable[[], str]) -> str:
        """The usual value; or, where the rare condition holds, one whose code runs only then."""
        before = self._label
        with self.when(rare, is_rare=True):
            other, after = otherwise(), self._label
        return self.let(f"phi {kind} [{usual}, %{before}], [{other}, %{after}]")

    def jump(self, words: Operand | None = None, record: str = "%record") -> None:
        """Go on with the record that many words on; by default the next."""
        if words is None:
            words = 1 if self._baked is not None else 1 + self._words_read
        target = self.at(record, words)
        arguments = f"ptr {target}, ptr %frame, ptr %shared, ptr %block"
        self.leave(self.let(f"musttail call i64 {self.read(target, 0, 'ptr')}({arguments})"))

    def leave(self, status: Operand | None = None) -> None:
        """Return to Python; by default with this record's address, for Python to deal with."""
        self.do(f"ret i64 {self.let('ptrtoint ptr %record to i64') if status is None else status}")

    def definitions(self, name: str) -> list[str]:
        body = "\n".join([*self._slots, *self._lines])
        attributes = 'nounwind "min-legal-vector-width"="512" "prefer-vector-width"="512"'
        return [*self.declarations, f"define i64 @{name}({_PARAMETERS}) {attributes} {{\nentry:\n{body}\n}}"]
