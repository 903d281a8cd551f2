# Written by gpu-env, script format 1. Source it, and leave with gpu_env_deactivate.
if [ -z "${BASH_VERSION-}${ZSH_VERSION-}" ]; then
  echo "error: this script needs bash or zsh" >&2; return 2;
fi;
if /bin/sh -c @REFUSE@ sh @HERE@; then return 1; fi;
@ACTIVATION@
