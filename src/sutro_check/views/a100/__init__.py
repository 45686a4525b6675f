"""The views of the A100 track."""
