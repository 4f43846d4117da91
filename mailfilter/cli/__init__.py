"""The commands. Each has a module, which no other command loads."""
