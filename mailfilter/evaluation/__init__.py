"""Cross-validation, learning curves, replay and reports."""
