_gpu_env_cut() {
  _gpu_env_now=$2$_gpu_env_now$2; case $_gpu_env_now in *"$2$1$2"*) _gpu_env_now=${_gpu_env_now%%"$2$1$2"*}$2${_gpu_env_now#*"$2$1$2"};; esac; _gpu_env_now=${_gpu_env_now#"$2"}; _gpu_env_now=${_gpu_env_now%"$2"};
};
_gpu_env_undo() {
  eval "_gpu_env_now=\${$1-} _gpu_env_old=\${GPU_ENV_OLD_$1+x\$GPU_ENV_OLD_$1}";
  if [ "$_gpu_env_now" = "$2" ]; then
    if [ -n "$_gpu_env_old" ]; then export "$1=${_gpu_env_old#x}"; else unset "$1"; fi;
    unset "GPU_ENV_OLD_$1";
  elif [ -n "$3" ] && [ -n "$_gpu_env_now" ]; then
    _gpu_env_cut "$2" "$3"; export "$1=$_gpu_env_now";
  fi;
  unset _gpu_env_now _gpu_env_old;
};
_gpu_env_set() {
  eval "_gpu_env_now=\${$1-} _gpu_env_old=\${$1+x}";
  if [ -n "$3" ] && [ -n "$_gpu_env_now" ]; then
    export "$1=$2$3$_gpu_env_now";
  else
    if [ -n "$_gpu_env_old" ]; then export "GPU_ENV_OLD_$1=$_gpu_env_now"; fi;
    export "$1=$2";
  fi;
  unset _gpu_env_now _gpu_env_old;
};
_gpu_env_resume() {
  case ":${GPU_ENV_MODULE_SET-}:" in *":$1:"*) ;; *) return 0;; esac;
  [ "$3" != : ] || [ -e "$2" ] || return 0;
  if [ -n "$3" ] || eval "[ -z \"\${$1+x}\" ]"; then
    _gpu_env_undo "$@"; _gpu_env_set "$@"; unset "GPU_ENV_OLD_$1";
  fi;
};
_gpu_env_leave() {
  @RELEASE@
  if [ -n "${GPU_ENV_ACTIVE-}" ]; then
    @UNDO@
    unset GPU_ENV_ACTIVE @REPLACED@;
  fi;
};
gpu_env_deactivate() {
  [ -n "${GPU_ENV_ACTIVE-}" ] || return 0;
  _gpu_env_leave;
  if [ -n "${GPU_ENV_MODULE-}" ]; then
    @RESUME@
    @RESUME_OWN@
  fi;
};
_gpu_env_leave;
case ${GPU_ENV-} in /*) GPU_ENV_ACTIVE=$GPU_ENV GPU_ENV_OLD_GPU_ENV=$GPU_ENV; _gpu_env_leave;; esac;
GPU_ENV_ACTIVE=@PREFIX@; export GPU_ENV_ACTIVE;
