"""Infrastructure without domain logic.

- `protocols`: the interfaces that a component of any library can implement, and introspection of components.
- `instantiation`: objects from config, with checks on what a `_target_` may import.
- `parallel`: the `ExecutionContext` of a run. `interrupts` makes its workers safe against Ctrl-C.
- `cache`: the disk cache. `versions` identifies the code in its keys.
- `outputs`: output directories and the formats of their files.
- `statistics`: numerical routines that several packages share. `jit` compiles kernels with numba.
"""
