# Written by gpu-env, script format 1. Source it, and leave with gpu_env_deactivate.
if /bin/sh -c @REFUSE@ sh @HERE@; exit 1; end;
@ACTIVATION@
