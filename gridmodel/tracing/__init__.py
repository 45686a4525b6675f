"""A compiler from ordered-FP32 NumPy to serialized programs. `compiler.trace` is the way in.

Tracing runs the author's function on `arrays.Traced` arrays, whose elements are nodes of a `graph`
of scalar operations. `arithmetic`, `shapes`, `indexing` and `looping` are NumPy for those arrays.
Then each pass takes what the one before it made:

    pruning     drops the work that no result needs
    streaming   turns reads of the input into `recv`s, in the tape's order
    timing      decides which work is done before the labels come, and which after each loop
    fusion      puts the nodes in order, in as few loops as it can
    staging     copies far words that are read often to near cells
    statements  computes each short-lived value just before it is used
    cells       gives each value a cell, and the most used ones the nearest
    rolling     turns repeated instructions back into loops, to keep the file small
"""
