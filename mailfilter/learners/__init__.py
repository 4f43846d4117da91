"""The mathematics of each classifier. Nothing here knows about mail."""
