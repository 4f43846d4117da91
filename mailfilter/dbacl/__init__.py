"""The dbacl and bayesol commands."""
