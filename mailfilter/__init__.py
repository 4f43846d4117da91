"""mailfilter files new mail the way its owner would have."""

__version__ = "0.1.0"
__all__ = ["MailfilterError", "classify", "explain", "load", "train"]

TYPE_CHECKING = False  # Type checkers take it for true, and `typing` is slow to import.
if TYPE_CHECKING:
    from mailfilter.api import classify, explain, load, train
    from mailfilter.errors import MailfilterError
else:

    def __getattr__(name: str) -> object:
        """The API is imported on first use, so that no command pays for it."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from mailfilter import api

        return getattr(api, name)
