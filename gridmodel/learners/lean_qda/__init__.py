"""The lean QDA as grid programs. docs/lean-qda.md explains each trick by the name used here.

`tree`, `training` and `scoring` say what is computed, for any builder. `serial`, `row` and `chip`
are the layouts, which say where.
"""
