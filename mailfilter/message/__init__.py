"""From a message's bytes to its text and fields, and our headers in and out. No I/O."""
