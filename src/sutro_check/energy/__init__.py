"""GPU time and energy. docs/energy.md gives the method.

    procedure ─┬─ meter ── nvml             ──▶  readings  ──▶  checks, staleness  ──▶  claims
               └─ behaviour ── tasks (CUDA)      kept by store

Everything to the right of the first arrow is arithmetic on stored numbers, and needs no card.
`rented` runs the same procedure on a card at Modal.
"""
