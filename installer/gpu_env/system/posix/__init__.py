"""Linux's side of `gpu_env.system.native`."""
