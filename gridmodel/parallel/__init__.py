"""Programs that use many processors at once, each access with its own start cycle."""
