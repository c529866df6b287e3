"""From a program to machine code. The only part that knows LLVM."""
