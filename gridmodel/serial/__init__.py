"""Serialized programs: upstream's format, in which one processor runs nested affine loops."""
