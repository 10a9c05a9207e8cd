"""The processor that this runs on, and LLVM's text turned into its instructions."""

import functools
import os
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from lossproof.formats import Format

_INTERLEAVED = 4  # registers a step: while one's result is awaited, the others are worked on

_lock = threading.Lock()
if hasattr(os, "register_at_fork"):  # so that no child inherits a compiler in mid-work
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class Unavailable(Exception):
    """Machine code cannot be made for this, or cannot be made here."""


@dataclass(frozen=True)
class Processor:
    name: str
    features: str
    register_bytes: int

    def lanes(self, format: Format) -> int:
        """How many rows are worked on at once."""
        return _INTERLEAVED * self.register_bytes * 8 // format.bits


def host() -> Processor:
    return _host(os.environ.get("LOSSPROOF_DISABLE_CPU_FEATURES", ""))


@functools.cache
def _host(disabled: str) -> Processor:
    """Each of ours has a fused multiply-add, so that all give the same bits."""
    try:
        with _lock:
            import llvmlite.binding as llvm

            llvm.check_jit_execution()
            llvm.initialize_native_target()
            llvm.initialize_native_asmprinter()
            features, triple = llvm.get_host_cpu_features(), llvm.get_process_triple()
            name = llvm.get_host_cpu_name()
    except (ImportError, OSError, RuntimeError) as error:
        raise Unavailable(str(error)) from error
    stems = tuple(disabled.lower().replace(",", " ").split())
    off = {feature for feature in features if feature.startswith(stems)}
    on = {feature for feature, is_there in features.items() if is_there} - off
    if triple.startswith("x86_64") and {"avx", "fma"} <= on:
        size = 64 if {"avx2", "avx512f"} <= on else 32
    elif triple.startswith(("aarch64", "arm64")) and "fma" not in stems:
        size = 16
    else:
        raise Unavailable("The processor has no fused multiply-add that is known here.")
    # Turning one off also turns off those that rest on it, so these come last.
    return Processor(name, ",".join([features.flatten(), *(f"-{x}" for x in sorted(off))]), size)


class Library:
    """The functions of one LLVM module, compiled. Their addresses hold for as long as it lives.

    Code that only directs other code is not `tuned`, and so takes a third of the time to make.
    """

    def __init__(self, source: str, tuned: bool = True) -> None:
        processor = host()
        import llvmlite.binding as llvm

        with _lock:
            machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
                processor.name, processor.features, opt=int(tuned), jit=True
            )
            module = llvm.parse_assembly(source)
            module.verify()
            # The text is already as wide as it should be. Only its cells must become registers.
            passes = llvm.create_new_module_pass_manager()
            passes.add_sroa_pass()
            tuning = llvm.create_pipeline_tuning_options()
            passes.run(module, llvm.create_pass_builder(machine, tuning))
            self._engine = llvm.create_mcjit_compiler(module, machine)
            self._engine.finalize_object()

    def address(self, name: str) -> int:
        with _lock:
            return self._engine.get_global_value_address(name)


_shared: dict[Hashable, Library] = {}


def shared(write: Callable[..., str], *arguments: Hashable, tuned: bool = True) -> Library:
    """The text that `write` gives, compiled once and kept, so other code may hold its addresses."""
    key = write, arguments, host()
    return _shared.get(key) or _shared.setdefault(key, Library(write(*arguments), tuned))
