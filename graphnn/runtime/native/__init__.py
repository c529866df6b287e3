"""From a program to machine code. The only part that knows LLVM.

In order: `steps` says what each node does to memory; `fusion` groups steps into kernels and lays out their
buffers; `splitting` turns large shared kernels into sweeps; `encoding` writes the instruction records. The
kernels are in `loops`, `products`, `tiles`, `transfers`, `moves` and `control`. `executor` and `threads` run
them, and `builtin` is the quick way into a short program.
"""

from graphnn.runtime.native.executor import NativeExecutor

__all__ = ["NativeExecutor"]
