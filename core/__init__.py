"""Algorithms: no terminal code and no knowledge of run folders."""
