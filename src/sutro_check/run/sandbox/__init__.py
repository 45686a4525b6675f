"""Has the kernel confine a learner and everything that it starts. docs/sandbox.md has the policy.

`paths` says which files a learner may read, and `syscalls` which system calls it may make. `broker`
answers the calls that neither can judge alone. `confine` applies them to a process.
"""
