"""Users, their models, what teaches them, and the one path from message to verdict."""
