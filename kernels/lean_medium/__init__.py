"""`lean-medium` in four Triton launches, with the reference's bits. `launches` describes them."""
