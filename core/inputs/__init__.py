"""A dataset as what networks read: embeddings or pixels, through the cache."""
