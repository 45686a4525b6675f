"""A submission folder as data: its manifest and its source. Nothing here runs any of it."""
