#!/usr/bin/env bash
# Makes or refreshes a virtual environment, then runs estimator-harness in it.
#   ./run.sh         the demo
#   ./run.sh test    the quick tests; --all adds the slow and full-size ones, and other arguments go to pytest
#   ./run.sh bench   the benchmarks; --help lists them
#   ./run.sh cuda    adds TensorFlow's CUDA libraries, as on a login node for GPU nodes without a network
#   ./run.sh horovod builds Horovod, which ./run.sh -np N does by itself only for several GPUs
#   ./run.sh add     adds PACKAGE... or -r FILE for your own scripts, and lists them in extra-requirements.txt
#   ./run.sh ARGS    estimator-harness ARGS
# --stack=current before any of these uses the newest TensorFlow in place of 2.15.
set -euo pipefail

script=${BASH_SOURCE[0]}
[[ -L $script ]] && script=$(readlink -f -- "$script")
root=$(CDPATH='' cd -- "$(dirname -- "$script")" && pwd -P)
tools=$root/.uv
extras=$root/extra-requirements.txt
fallback_stamp=$root/.venv-current/is-the-fallback
uv_version=0.13.15
no_python=3

say() { printf 'run.sh: %s\n' "$*" >&2; }
fail() { say "$1"; exit "${2:-1}"; }

use_stack() {
  stack=$1 without_dependencies=()
  case $stack in
    classic) venv=$root/.venv pins=requirements.txt pythons=(3.11 3.10) ;;
    current)
      venv=$root/.venv-current pins=requirements-current.txt pythons=(3.13 3.12 3.11)
      # The Model Garden asks for an older TensorFlow, but its backbones work on the newest and add only gin-config.
      without_dependencies=(tf-models-official==2.20.0 gin-config==0.5.0)
      ;;
    *) fail "--stack=$stack: expected classic (TensorFlow 2.15) or current (the newest)." 2 ;;
  esac
  # The environment may be a link to a disk with more room. Its replacement is prepared beside the real folder.
  folder=$(readlink -m -- "$venv")
  staged=$folder.next
  # The stamp files record what is installed. Each is written last, so an interrupted install has none.
  stamp=$venv/installed-from
  cuda_stamp=$venv/installed-cuda
  horovod_stamp=$venv/installed-horovod
  extras_stamp=$venv/installed-extras
}

fall_back() {
  say "Python 3.10 and 3.11 are not available, so the current stack is used. --stack=classic looks for them again."
  use_stack current
}

# Prints what the stamp must hold. That includes the checkout's path, as a virtual environment cannot be moved.
# It includes the CPU kernels and their sources too, as the install is what compiles them.
wanted() {
  local LC_ALL=C # The order of the files must not depend on the caller.
  printf '%s\n' "$root" "$(<"$root/$pins")" "$(<"$root/pyproject.toml")" "${without_dependencies[*]:-}"
  cksum -- "$root"/estimator_harness/hardware/cpu_kernels/{building.py,native/*} 2>/dev/null || true
}
is_installed() { [[ -x $venv/bin/python && -f $stamp && $(<"$stamp") == "$(wanted)" ]]; }
# Succeeds if the environment was complete once, in this checkout, even if the pins have changed since.
is_usable() { [[ -x $venv/bin/python && -f $stamp && $(head -n 1 -- "$stamp") == "$root" ]]; }
lacks_cuda() { [[ ! -f $cuda_stamp && ( $command == cuda || $gpu_count -gt 0 ) ]]; }
asks_for_ranks() { [[ "${1:-} ${2:-}" =~ ^(-np|--np|--num-proc)[\ =]0*([2-9]|[1-9][0-9]+)(\ |$) ]]; }
lacks_horovod() { [[ ! -f $horovod_stamp || $(<"$horovod_stamp") != "$(<"$root/requirements-horovod.txt")" ]]; }
lacks_extras() { [[ -s $extras && ( ! -f $extras_stamp || $(<"$extras_stamp") != "$(<"$extras")" ) ]]; }

# Prints how many GPUs a launch with these arguments can use.
count_gpus() {
  local count visible=${CUDA_VISIBLE_DEVICES-unset}
  count=$(nvidia-smi -L 2>/dev/null | { n=0; while read -r line; do [[ $line != GPU\ [0-9]* ]] || n=$((n + 1)); done; echo "$n"; }) || true
  if [[ " $* " =~ \ --?num_gpus[=\ ]0\  || ! $visible =~ ^(unset$|[0-9]|GPU-|MIG-) ]]; then
    count=0
  elif [[ $visible != unset && $visible != *,* && $count -gt 1 ]]; then
    count=1
  fi
  echo "$count"
}

# Succeeds if ranks are to use Horovod: it is asked for, it was built before, or several GPUs can have NCCL.
ranks_want_horovod() {
  case ${ESTIMATOR_HARNESS_TRANSPORT:-} in
    [Hh]orovod | HOROVOD) return 0 ;;
    ?*) return 1 ;;
  esac
  [[ -f $horovod_stamp ]] ||
    { [[ $gpu_count -gt 1 ]] && "$venv/bin/python" -I -m estimator_harness.commands.installing.toolchain >&2; }
}

# Downloads uv for a Python that has neither pip nor ensurepip, as Debian and Ubuntu ship it.
download_uv() {
  "$1" - "${UV_INSTALLER_GITHUB_BASE_URL:-https://github.com}" "$uv_version" "$2" <<'PYTHON'
import io, os, platform, sys, tarfile, urllib.request

site, version, target = sys.argv[1:]
name = "uv-{}-unknown-linux-musl".format(platform.machine())
url = "{}/astral-sh/uv/releases/download/{}/{}.tar.gz".format(site, version, name)
try:
    archive = tarfile.open(fileobj=io.BytesIO(urllib.request.urlopen(url, timeout=120).read()))
except OSError as error:
    sys.exit("{}: {}".format(url, error))
os.makedirs(os.path.dirname(target), exist_ok=True)
with open(target, "wb") as program:
    program.write(archive.extractfile(name + "/uv").read())
os.chmod(target, 0o755)
PYTHON
}

find_uv() {
  uv=$(command -v uv) && "$uv" --version &>/dev/null && return
  uv=$tools/uv-$uv_version
  [[ -x $uv ]] && return
  local python staging=$tools/staging
  python=$(command -v python3 || command -v python) || fail "no Python was found. Install any Python 3 and try again."
  say "fetching uv $uv_version"
  rm -rf -- "$staging"
  if "$python" -m pip --version &>/dev/null || { "$python" -m venv "$staging/pip" &>/dev/null && python=$staging/pip/bin/python; }; then
    "$python" -m pip install --quiet --only-binary=:all: --target "$staging/uv" "uv==$uv_version" || true
  fi
  [[ -x $staging/uv/bin/uv ]] || download_uv "$python" "$staging/uv/bin/uv" ||
    fail "uv could not be fetched. Check the network, or install uv yourself and put it on PATH."
  mv -- "$staging/uv/bin/uv" "$uv"
  rm -rf -- "$staging"
}

# Creates an empty environment in $staged. An installed Python, also one under pyenv, is preferred to a download.
make_venv() {
  local version python
  for version in "${pythons[@]}"; do
    for python in "$version" "${PYENV_ROOT:-${HOME:-}/.pyenv}/versions/$version".*/bin/python; do
      [[ $python == "$version" || -x $python ]] || continue
      "$uv" venv --quiet --no-project --no-python-downloads --python "$python" "$staged" 2>/dev/null && return
    done
  done
  "$uv" venv --quiet --no-project --python "${pythons[0]}" "$staged"
}

# Installs packages into the environment $1. Without a network, uv's cache may still hold them.
add() {
  # Without bytecode, importing TensorFlow takes four times as long.
  local words=(pip install --quiet --compile-bytecode --python "$1/bin/python" "${@:2}")
  "$uv" "${words[@]}" || "$uv" "${words[@]}" --offline 2>/dev/null ||
    fail "the install failed, for the reason above. The same command tries again."
}

# Copies the environment to $staged, and installs packages there. uv replaces files, so the two can share the rest.
add_to_a_copy() {
  add "$venv" --dry-run "$@" # On a network disk, the copy takes too long to make in vain.
  cp -al -- "$folder" "$staged" 2>/dev/null || { rm -rf -- "$staged" && cp -a -- "$folder" "$staged"; }
  add "$staged" "$@"
}

# Writes a stamp of the staged environment as a new file, because the old one is shared with the working environment.
stamp_staged() {
  rm -f -- "$staged/${1##*/}"
  printf '%s\n' "${2:-}" >"$staged/${1##*/}"
}

# Puts the staged environment in the place of the old one, once it has shown that it works.
put_in_place() {
  local file text
  if [[ -e $folder ]]; then
    text=$("$staged/bin/python" -I -c 'import estimator_harness.commands.main, tensorflow' 2>&1) ||
      fail "$text"$'\n'"run.sh: the new environment does not work, for the reason above."
  fi
  # In an activated environment, these programs of the mpich package would hide those of the site's own MPI.
  rm -f -- "$staged"/bin/{mpirun,mpiexec,mpicc,mpicxx,mpic++}
  while IFS= read -r -d '' file; do
    text=$(<"$file")
    printf '%s\n' "${text//"${staged##*/}"/"${folder##*/}"}" >"$file"
  done < <(grep -rlIFZ -e "${staged##*/}" -- "$staged/bin")
  mv -T -- "$staged" "$folder.ready"
  swap
}

# Does the two renames that replace the environment. If a kill comes between them, the next call does the second.
swap() {
  if [[ -e $folder ]]; then mv -T -- "$folder" "$folder.old-$$-$RANDOM"; fi
  mv -T -- "$folder.ready" "$folder"
  rm -rf -- "$folder".old-* 2>/dev/null || true # On NFS, the files that a running job has open stay for now.
}

install_pins() {
  local words=(--requirements "$pins" --editable . --reinstall-package estimator-harness)
  if is_installed; then return; fi
  find_uv
  if [[ -f $cuda_stamp ]]; then words+=('tensorflow[and-cuda]'); fi
  is_usable || make_venv || exit "$no_python"
  say "installing TensorFlow and the other requirements into $venv"
  if is_usable; then
    add_to_a_copy "${words[@]}"
  else
    add "$staged" "${words[@]}"
    if [[ -f $cuda_stamp ]]; then stamp_staged "$cuda_stamp"; fi
    if [[ -f $horovod_stamp ]]; then stamp_staged "$horovod_stamp" outdated; fi
  fi
  if [[ ${#without_dependencies[@]} -gt 0 ]]; then add "$staged" --no-deps "${without_dependencies[@]}"; fi
  rm -f -- "$staged/${extras_stamp##*/}"
  stamp_staged "$stamp" "$(wanted)"
  put_in_place
}

install_cuda() {
  lacks_cuda || return 0
  find_uv
  say "adding TensorFlow's CUDA libraries to $venv"
  add_to_a_copy --constraints "$pins" 'tensorflow[and-cuda]'
  stamp_staged "$cuda_stamp"
  if [[ -f $horovod_stamp ]]; then stamp_staged "$horovod_stamp" outdated; fi # It can have NCCL now.
  put_in_place
}

install_horovod() {
  local line pin others=() wheel
  # MPI or NCCL may have been installed since the last build. The wheel cache decides whether to build again.
  [[ $command == horovod ]] || lacks_horovod || return 0
  find_uv
  while read -r line; do
    case $line in horovod==*) pin=$line ;; *==*) [[ $line == \#* ]] || others+=("$line") ;; esac
  done <requirements-horovod.txt
  add "$venv" "${others[@]}"
  # The wheel names the folder of NCCL's library, so it is built in the environment's final place.
  wheel=$("$venv/bin/python" -m estimator_harness.ranks.build "$pin") || exit
  add_to_a_copy --no-deps --reinstall "$wheel"
  stamp_staged "$horovod_stamp" "$(<requirements-horovod.txt)"
  put_in_place
}

extra_packages() {
  ESTIMATOR_HARNESS_WRAPPER=$0 ESTIMATOR_HARNESS_STACK=$asked_stack \
    "$venv/bin/python" -I -m estimator_harness.commands.installing.extra_packages "$uv" "$root/$pins" "$extras" "$@"
}

# Installs the extra packages. One that fails does not stop the run, and is tried and reported again at each call.
install_extras() {
  local is_complete=true outcome=0
  find_uv
  if [[ -d $callers_folder ]]; then cd -- "$callers_folder"; fi
  if lacks_extras; then
    say "installing the packages of $extras"
    extra_packages || { is_complete=false; say "going on without it."; }
  fi
  if [[ $# -gt 0 ]]; then extra_packages "$@" || outcome=$?; fi
  if $is_complete && [[ -s $extras ]]; then printf '%s\n' "$(<"$extras")" >"$extras_stamp"; fi
  return "$outcome"
}

# Runs one step of the install. It is a subshell, so that its folder, variables and lock do not reach the run.
locked() (
  set -e
  callers_folder=$PWD
  cd -- "$root"
  mkdir -p -- "$tools"
  # The jobs of an array start together; one installs and the others wait.
  exec 9>"$tools/lock"
  if command -v flock >/dev/null; then flock 9 || true; fi
  # uv does not read pip's setting for a mirror.
  if [[ -n ${PIP_INDEX_URL:-} ]]; then export UV_DEFAULT_INDEX=${UV_DEFAULT_INDEX:-${UV_INDEX_URL:-$PIP_INDEX_URL}}; fi
  if [[ -d $folder.ready ]]; then swap; fi
  rm -rf -- "$staged"
  trap 'rm -rf -- "$staged"' EXIT
  "$@"
)

# Sets $status to that of a step. `set -e` is off within a condition, so the status is read from $? instead.
attempt() {
  trap 'say "stopped during the install. To continue, run the same command again."; exit 75' TERM INT USR1
  set +e
  locked "$@" >&2
  status=$?
  set -e
}

# After a step that failed, ends the commands whose purpose is to install. For any other, says $1 and goes on.
go_on_if_possible() {
  [[ $status -ne 0 ]] || return 0
  if [[ $status -gt 128 || $command =~ ^(add|cuda|horovod)$ ]] || ! is_usable; then exit "$status"; fi
  say "$1"
}

asked_stack=
case ${1:-} in
  --stack=*) asked_stack=${1#*=}; shift; asked_stack=${asked_stack:-none} ;;
  --stack) asked_stack=${2:-none}; shift $(($# > 1 ? 2 : 1)) ;;
esac
to_add=()
if [[ ${1:-} == add ]]; then
  [[ $# -gt 1 && $2 != --help && $2 != -h ]] || fail "name what to add: $0 add PACKAGE... or $0 add -r requirements.txt" 2
  to_add=("${@:2}")
fi
command=${1:-}
if [[ $command =~ ^(cuda|horovod)$ && $# -gt 1 ]]; then fail "$command takes no arguments: $0 $command" 2; fi
use_stack "${asked_stack:-classic}"
if [[ -z $asked_stack && -f $fallback_stamp && ! -d $venv && ! -d $folder.ready ]]; then fall_back; fi
if [[ $command == horovod && $stack != classic ]]; then
  fail "Horovod does not work with a TensorFlow after 2.15. Use --stack=classic, or -np, which needs no Horovod." 2
fi

status=0
is_installed || attempt install_pins
if [[ $status -eq $no_python && $stack == classic && -z $asked_stack && $command != horovod ]]; then
  fall_back
  status=0
  is_installed || attempt install_pins
  if [[ $status -eq 0 ]]; then : >"$fallback_stamp"; fi
fi
if [[ $status -eq $no_python ]]; then
  fail "uv could neither find nor download Python ${pythons[0]}. Install it and put it on PATH."
fi
go_on_if_possible "going on with the environment as it was, whose packages are not those of $pins."

gpu_count=0
if [[ ! -f $cuda_stamp ]] || asks_for_ranks "$@"; then gpu_count=$(count_gpus "$@"); fi
if is_installed && lacks_cuda; then
  attempt install_cuda
  go_on_if_possible "going on without the CUDA libraries. To add them, run \`$0 ${asked_stack:+--stack=$asked_stack }cuda\` on a machine with a network, such as a login node."
fi
if [[ $command == horovod ]] ||
  { [[ $stack == classic ]] && is_installed && asks_for_ranks "$@" && lacks_horovod && ranks_want_horovod; }; then
  attempt install_horovod
  go_on_if_possible "going on without building Horovod. With ESTIMATOR_HARNESS_TRANSPORT=mpi, it is not tried again."
fi
if lacks_extras || [[ ${#to_add[@]} -gt 0 ]]; then
  attempt install_extras ${to_add[@]+"${to_add[@]}"}
  go_on_if_possible "going on without the packages of $extras."
fi

if [[ $# -eq 0 ]]; then
  set -- resnet "--flagfile=$root/flags/digits.flags"
elif [[ $1 == add ]]; then
  exit
elif [[ $1 == cuda ]]; then
  say "TensorFlow's CUDA libraries are installed in $venv"
  exit
elif [[ $1 == horovod ]]; then
  say "Horovod is installed: $venv/bin/horovodrun"
  exit
elif [[ $1 == bench ]]; then
  PYTHONPATH=$root${PYTHONPATH:+:$PYTHONPATH} exec "$venv/bin/python" -m benchmarks "${@:2}"
elif [[ $1 == test ]]; then
  cd -- "$root"
  options=(--numprocesses=auto --maxprocesses=8 --dist=worksteal)
  for word in "${@:2}"; do
    # An empty -m overrides the one in pyproject.toml. It goes first, so that an -m of the user's overrides both.
    if [[ $word == --all ]]; then options=(-m '' "${options[@]}"); else options+=("$word"); fi
  done
  exec "$venv/bin/python" -m pytest "${options[@]}"
fi
# These variables make the printed resume command name this script and the stack.
ESTIMATOR_HARNESS_WRAPPER=$0 ESTIMATOR_HARNESS_STACK=$asked_stack exec "$venv/bin/estimator-harness" "$@"
