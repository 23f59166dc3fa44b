"""The feedback service: relevance feedback, semantic templates and collection overviews."""
