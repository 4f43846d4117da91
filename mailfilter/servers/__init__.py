"""The daemon: LMTP, SMTP, milter, forwarding, worker processes and metrics."""
