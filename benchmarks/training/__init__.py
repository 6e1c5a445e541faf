"""Training speed, beside other frameworks. Each `with_*` module is one of them."""
