"""From documents to sparse hashed vectors. No I/O."""
