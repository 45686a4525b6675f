"""A sparse QDA for 3×3 images, cut down to what the grid model charges least for.

`params` holds what every implementation shares, `tree` defines the statistical model, and `plain`
adds the two approximations that the energy layouts make. docs/lean-qda.md explains each trick.
"""
