"""Episodes on an arm that does not wait for them."""
