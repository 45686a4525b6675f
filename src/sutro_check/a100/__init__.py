"""The A100 track: one Python file, judged for accuracy and ranked by its time on the card.

docs/a100-track.md describes it. `tracks/a100.py` declares it, and `data/whitened.py` has its draws.

    static, flags        upstream's rules for the source, and its hints for reviewers
    entry                finds the file, the function and the difficulty that a user means
    scoring, windows     upstream's arithmetic for a run, and for its energy
    records              upstream's record of a run: reading, checking and writing one
    schedule             the calls of a run
    caller, tasks        make one call: the judge's side, and the worker's
    measure              takes the energy windows
    afresh               tests whether a call depends on the one before it
    chances, pilot       the chance of passing, from sampled splits
    fixtures             what the rules in test_*/rules/test_a100_*.py are given
"""
