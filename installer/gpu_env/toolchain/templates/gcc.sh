#!/bin/sh
# Written by gpu-env, script format 1.
# The specs let programs find this gcc's libstdc++, and the prefix's libraries after their own.
# They put the system's headers and libraries after the sysroot's. Those libraries may use a later
# glibc than the sysroot has, so the linker does not look for their symbols.
case $0 in /*) self=$0 ;; *) self=$PWD/$0 ;; esac
[ -L "$self" ] && self=$(readlink -f -- "$self")
GPU_ENV_GCC_PREFIX=$(cd -- "${self%/*}/.." && pwd) || exit
GPU_ENV_GCC=$GPU_ENV_GCC_PREFIX/opt/gcc
export GPU_ENV_GCC GPU_ENV_GCC_PREFIX
# CMake keeps the paths that gcc reports, and the real ones change with each install.
exec "$GPU_ENV_GCC/bin/@TOOL@" -no-canonical-prefixes -specs="$GPU_ENV_GCC/gpu-env.specs" "$@"
