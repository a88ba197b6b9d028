"""Writes LLVM IR as text. It knows nothing of chains."""
