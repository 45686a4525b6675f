"""Small pieces that every other package uses: arrays, files, counts, messages and paths."""
