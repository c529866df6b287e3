"""From a program to machine code. The only part that knows LLVM.

steps      what each node does to memory
fusion     which steps share a kernel, and where their buffers lie
encoding   the list of instruction records that the kernels walk
loops, products, transfers, moves, control      the kernels, as LLVM IR
executor   workspaces and calls; `threads` shares long sweeps among cores
"""

from graphnn.runtime.native.executor import NativeExecutor

__all__ = ["NativeExecutor"]
