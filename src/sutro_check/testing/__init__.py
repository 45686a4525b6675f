"""What the suite's own tests share. Needs the `dev` extra."""
