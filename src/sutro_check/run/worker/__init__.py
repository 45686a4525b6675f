"""Runs a submission's code away from the judge.

    judge (`client`) ── server ─┬─ keeper ── learner (`child`, `tasks`) ── whatever it starts
                                └─ keeper ── …

The server is a warm interpreter that never sees data, submission code or CUDA. For each job it
forks a keeper, which forks the learner into the sandbox, enforces the limits, and leaves no process
behind. Data goes straight from the judge to the learner. `caches` carries compiled code from a
warm-up to later jobs, and `preload` says which libraries the server may import for them.
"""
