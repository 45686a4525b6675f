"""The record of what an entry declared and then predicted. docs/evidence.md gives the format."""
