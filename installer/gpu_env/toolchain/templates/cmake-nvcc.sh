#!/bin/sh
# Written by gpu-env, script format 1. This is no compiler, and only CMake looks here.
# CMake learns where the toolkit is from the first nvcc that it finds, and would otherwise put
# another toolkit's headers with this one's libraries.
prefix=${0%/*/*/*}
read -r _ _ version < "$prefix/version.txt"
case $* in
  --version) echo "Cuda compilation tools, release ${version%.*}, V$version" ;;
  '-v __cmake_determine_cuda') printf '#$ TOP=%s\n' "$prefix" ;;
  *) echo "error: $prefix has no nvcc; set CUDACXX to one of CUDA ${version%.*}" >&2; exit 1 ;;
esac
