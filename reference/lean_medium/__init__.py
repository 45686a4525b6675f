"""The learner of the `lean-medium` entry: QDA on 15 samples of a straightened digit.

`params` holds what every implementation shares, and `plain` is the definition. It has no tuned
twin, as it takes all rows at once and so is quick as it stands.
"""
