"""mailfilter sorts each user's incoming mail into the folders they already keep."""

__version__ = "0.1.0"
