"""What people read: each view is drawn from a `Result`, and judges nothing."""
