"""From a kernel's Python function to machine code, in memory. Callers hold `locks.preparing`."""

from collections.abc import Callable, Hashable
from functools import cache
from itertools import count
from typing import Any

import llvmlite.binding as llvm

from ffdenoise.engines.cpu.forms import Form, host_architecture
from ffdenoise.engines.cpu.ir import Code

Kernel = Callable[..., None]
"""Takes a `Code` and any options, and writes one function."""

_numbers = count()


def _target_machine(form: Form) -> Any:
    """A new one each time, since a JIT takes it for its own."""
    native = form.architecture in ("", host_architecture())
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(llvm.get_process_triple() if native else f"{form.architecture}-linux-gnu")
    return target.create_target_machine(features=",".join(f"+{name}" for name in form.features), opt=2, jit=native)


def _module(form: Form, name: str, kernel: Kernel, options: tuple[Hashable, ...]) -> Any:
    code = Code(form)
    kernel(code, *options)
    # Otherwise LLVM may split AVX-512's vectors in two.
    module = llvm.parse_assembly(code.module(name, [f'"min-legal-vector-width"="{32 * form.lanes}"']))
    module.verify()
    return module


@cache
def _jit(form: Form) -> Any:
    """Kept for ever, since code lives only as long as its JIT."""
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine(form))


@cache
def address_of(form: Form, kernel: Kernel, *options: Hashable) -> int:
    """Compiled on first use. Sizes are arguments at run time, so a network of any depth needs only a few kernels."""
    jit, name = _jit(form), f"{kernel.__name__}{next(_numbers)}"
    jit.add_module(_module(form, name, kernel, options))
    jit.finalize_object()
    return jit.get_function_address(name)


def assembly_of(form: Form, kernel: Kernel, *options: Hashable) -> str:
    """For any form, whether or not this processor can run it."""
    return _target_machine(form).emit_assembly(_module(form, kernel.__name__, kernel, options))
