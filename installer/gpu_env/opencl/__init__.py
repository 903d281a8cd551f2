"""OpenCL: the host's drivers, a private vendors folder, and the checks on each device."""
