"""Setting a site up and looking after it: what `init`, `check`, `status` and `demo` do."""
