"""Features joined to learners: from documents to a score for each class."""
