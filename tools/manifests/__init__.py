"""Generates `manifests/` from `recipes.toml` and the package index."""
