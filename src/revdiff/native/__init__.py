"""Chain to loops to LLVM IR to machine code."""
