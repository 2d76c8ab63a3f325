"""`o2u bench`: a resumable grid of methods, noise settings and seeds."""
