"""Windows' side of `gpu_env.system.native`. It needs no admin rights and no symbolic links."""
