"""The CPU engine, which compiles its kernels with llvmlite and needs no torch. `docs/engine.md` is its overview."""
