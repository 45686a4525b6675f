"""`lean-medium` as a serialized program, with the reference's bits.

`features` turns an image into its samples as it arrives; `classifier` is the whole program.
"""
