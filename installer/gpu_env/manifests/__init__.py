"""Reading and writing manifests and lock files."""
