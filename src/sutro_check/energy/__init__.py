"""GPU time and energy. docs/energy.md gives the method.

    procedure ─┬─ meter ── board (NVML)     ──▶  readings  ──▶  checks  ──▶  claims
               └─ behaviour ── tasks (CUDA)      kept by store

Everything to the right of the first arrow is arithmetic on stored numbers, and needs no card.
"""
