"""Turns IR into machine code, and frees the code when it is dropped."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm

from revdiff.native.ir.builder import Module
from revdiff.native.ir.registers import Register, Type
from revdiff.native.ir.target import Target

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()

# A fork waits for this lock: a child born inside LLVM would find LLVM's own locks held for ever.
_in_llvm = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_in_llvm.acquire,
        after_in_parent=_in_llvm.release,
        after_in_child=_in_llvm._at_fork_reinit,  # type: ignore[attr-defined]
    )


def _prepared(module: Module, context: Any, effort: int = 2) -> tuple[Any, Any]:
    """The parsed module and a target machine of its own; sharing either between engines crashes."""
    target = module.target
    machine = llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=effort, jit=not target.is_gpu
    )
    if "ir" in os.environ.get("REVDIFF_PRINT", ""):
        print(module, file=sys.stderr)
    # The IR is already vectorised, in SSA form and free of repeats, so no pass runs before code generation.
    return llvm.parse_assembly(str(module), context), machine


def assembly(module: Module) -> str:
    """The module's assembly text for any target; for a GPU, that is PTX."""
    with _in_llvm, llvm.create_context() as context:
        parsed, machine = _prepared(module, context)
        with parsed, machine:
            return str(machine.emit_assembly(parsed))


def _close(engine: Any, context: Any) -> None:
    with _in_llvm:
        engine.close()
        context.close()


class MachineCode:
    """A loaded module. Its addresses hold for as long as this object lives."""

    def __init__(self, module: Module, effort: int = 2) -> None:
        with _in_llvm:
            context = llvm.create_context()
            engine = llvm.create_mcjit_compiler(*_prepared(module, context, effort))
            engine.finalize_object()
            self.addresses: dict[str, int] = {
                name: engine.get_function_address(name) for name in module.functions
            }
        weakref.finalize(self, _close, engine, context).atexit = False


_shared: dict[object, tuple[MachineCode, Type]] = {}


def shared_function(
    target: Target, build: Callable[..., Register], types: tuple[Type, ...]
) -> tuple[int, Type]:
    """A library for modules: it compiles each outlined function once, and keeps it for the process's life."""
    key = target, build, types
    with _in_llvm:
        if key not in _shared:
            module = Module(target)
            result = module.define("shared", build, types)
            _shared[key] = MachineCode(module), result
    code, result = _shared[key]
    return code.addresses["shared"], result
