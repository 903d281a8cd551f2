"""Using an environment: activation, modulefiles, venv links and Slurm."""
