"""The index and connection settings that the user already gave pip or uv."""

from gpu_env.fetch.config.merged import NetworkConfig, load_network_config
from gpu_env.fetch.config.values import PYPI

__all__ = ["PYPI", "NetworkConfig", "load_network_config"]
