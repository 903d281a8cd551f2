# Written by gpu-env, script format 1.
# `sh choose.sh PREFIX [PYTHON]` succeeds where this node is to use PREFIX/compat/lib.
for python in "${2-}" /usr/bin/python3 /usr/libexec/platform-python "$(command -v python3)"; do
  [ -x "$python" ] && exec "$python" -I -S "$1/compat/choose.py" "$1" < /dev/null
done
echo "warning: compat is left off, since there is no python3 to test it; use \`gpu-env run\`" >&2
exit 1
