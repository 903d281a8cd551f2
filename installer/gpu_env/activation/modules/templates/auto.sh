# @STAMP@
# Chooses as `gpu-env run --env auto` does, with no Python.
# Prints the prefix, or an empty line where none fits; then a note for the user, if there is one.
# Given a prefix, it prints only a note, and only if that environment cannot run here.
set -f
asked=${1-}
exec 2> /dev/null < /dev/null
LC_ALL=C PATH=$PATH:/usr/bin:/bin:/usr/lib/wsl/lib
export LC_ALL PATH

take_default() {
  [ -z "$asked" ] || exit 0
  printf '%s\n%s, so it takes the default, %s\n' @DEFAULT_PREFIX@ "$1" @DEFAULT_NAME@
  exit 0
}

# A process stuck in the driver outlives SIGKILL. Only `cat` holds our pipe, so we do not wait.
ask() {
  timeout -s KILL "${GPU_ENV_DRIVER_TIMEOUT:-10}" /bin/sh -c 'nvidia-smi "$@" | cat' sh "$@"
}

# Driver 470 and older give only a GPU's name.
arch_of() {
  words=$(printf '%s\n' "$1" | tr A-Z a-z | tr -cs a-z0-9 '\n' |
    grep -Evx '(nvidia|geforce|tesla)?' | tr '\n' ' ')
  found='?'
  # The last row that starts the name is the longest.
  while read -r arch start; do
    case $words in "$start "*) found=$arch ;; esac
  done <<'MODELS'
@MODELS@
MODELS
  [ "$found" = '?' ] || echo "$found"
}

at_least() {
  printf '%s\n' "$2" "$1" | sort -CV
}

for fields in name,driver_version,compute_cap name,driver_version; do
  answer=$(ask --query-gpu="$fields" --format=csv,noheader) ||
    take_default "nvidia-smi gave no answer in time"
  gpus=$(printf '%s\n' "$answer" | grep -E '^[^,]+, *[0-9]+\.[0-9]' | sort -u)
  [ -n "$gpus" ] && break
done
[ -n "$gpus" ] || take_default "found no working NVIDIA GPU on this node"

own_driver=$(printf '%s\n' "$gpus" | head -n 1 | cut -d , -f 2 | tr -cd 0-9.)
archs=$(printf '%s\n' "$gpus" | while read -r gpu; do
  printf '%s\n' "$gpu" | cut -d , -f 3 | grep -Eo '[0-9]+\.[0-9]+' || arch_of "${gpu%%,*}"
done)
glibc=$(getconf GNU_LIBC_VERSION | tr -cd 0-9.)

# What a driver says of itself beats what its branch would suggest, as with a compat package.
own_cuda=$(ask | sed -En 's/.*CUDA (UMD )?Version *: *([0-9]+\.[0-9]+).*/\2/p' | head -n 1)
[ -n "$own_cuda" ] || while read -r branch newest; do
  [ "${own_driver%%.*}" -lt "$branch" ] || own_cuda=$newest
done <<'BRANCHES'
@BRANCHES@
BRANCHES

# A CUDA, and its oldest driver.
driver_runs() {
  if [ -n "$cuda" ]; then
    [ "${cuda%%.*}" -ge "${1%%.*}" ] || return
    if [ -n "$2" ] && [ "${driver%%.*}" -lt "${2%%.*}" ]; then
      at_least "$cuda" "$1"
      return
    fi
  fi
  at_least "${driver%.00}.999" "$2"
}

# CUDA, platform, oldest glibc, oldest driver, and the compute capabilities. Empty means no limit.
fits() {
  [ "$2" = "linux-$(uname -m)" ] && at_least "$glibc" "$3" && driver_runs "$1" "$4" || return
  for arch in $archs; do
    case $2:$arch:$1 in linux-aarch64:8.7:1[12].*) return 1 ;; esac  # A Jetson needs CUDA 13.
    case " ${5:-$arch} " in *" $arch "*) ;; *) return 1 ;; esac
  done
}

# Prefix, name, what `fits` takes, then the version and the CUDA of its forward-compatibility driver.
consider() {
  [ "${asked:-$1}" = "$1" ] || return 0
  driver=$own_driver cuda=$own_cuda
  if [ -n "$8" ] && /bin/sh "$1/compat/choose.sh" "$1" @PYTHON@; then driver=$8 cuda=$9; fi
  if [ -n "$asked" ]; then
    fits "$3" "$4" "$5" "$6" "$7" ||
      printf '%s cannot run on this node (driver %s); `gpu-env list` says why\n' "$2" "$own_driver"
    exit 0
  fi
  fits "$3" "$4" "$5" "$6" "$7" || return
  if at_least "${cuda:-$3}" "$3"; then
    printf '%s\n' "$1"
    exit 0
  fi
  if [ "$3" != "$oldest" ]; then
    oldest=$3 chosen=$1
    note="$2 is newer than driver $driver, and runs under minor-version compatibility"
  fi
}

# A second best among the complete beats any that is less complete.
settle() {
  [ -n "$chosen" ] || return 0
  printf '%s\n%s\n' "$chosen" "$note"
  exit 0
}

# Prefix and name.
consider_opencl() {
  [ -n "$chosen" ] || chosen=$1 note="no installed CUDA fits this node, so it takes $2"
}

oldest='' chosen=''
note="no installed environment fits this node (driver $own_driver); see \`gpu-env resolve\` on it"

# The most complete first, and of those the newest.
@CANDIDATES@
[ -z "$asked" ] || exit 0
printf '%s\n%s\n' "$chosen" "$note"
