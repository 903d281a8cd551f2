#!/bin/sh
# Written by gpu-env, script format 1.
[ $# -gt 0 ] || { echo "usage: $0 COMMAND [ARGUMENT...]" >&2; exit 2; }
case @HERE@ in *[:\;]*) echo "error: its path holds : or ;" >&2; exit 2;; esac
@ACTIVATION@
exec "$@"
