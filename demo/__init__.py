"""`make demo` and `make review`: the product on the local stack. The sample documents are synthetic."""
