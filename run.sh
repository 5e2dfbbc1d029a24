#!/usr/bin/env bash
# Makes or refreshes a virtual environment, then runs estimator-harness in it.
#   ./run.sh         the demo
#   ./run.sh test    the quick tests; --all adds the slow and full-size ones, and other arguments go to pytest
#   ./run.sh bench   the benchmarks; --help lists them
#   ./run.sh horovod builds Horovod, as the first ./run.sh -np N does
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
  stack=$1
  case $stack in
    classic) venv=$root/.venv pins=requirements.txt pythons=(3.11 3.10) ;;
    current) venv=$root/.venv-current pins=requirements-current.txt pythons=(3.13 3.12 3.11) wants_horovod=false ;;
    *) fail "--stack=$stack: expected classic (TensorFlow 2.15) or current (the newest)." 2 ;;
  esac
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
wanted() { printf '%s\n' "$root" "$(<"$root/$pins")" "$(<"$root/pyproject.toml")"; }
is_installed() { [[ -x $venv/bin/python && -f $stamp && $(<"$stamp") == "$(wanted)" ]]; }
lacks_cuda() { [[ ! -f $cuda_stamp && $(nvidia-smi -L 2>/dev/null) == *GPU\ [0-9]* ]]; }
asks_for_ranks() { [[ "${1:-} ${2:-}" =~ ^(-np|--np|--num-proc)[\ =]0*([2-9]|[1-9][0-9]+)(\ |$) ]]; }
lacks_horovod() { $wants_horovod && [[ ! -f $horovod_stamp || $(<"$horovod_stamp") != "$(<"$root/requirements-horovod.txt")" ]]; }
lacks_extras() { [[ -s $extras && ( ! -f $extras_stamp || $(<"$extras_stamp") != "$(<"$extras")" ) ]]; }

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

# Creates the virtual environment. An installed Python, also one under pyenv, is preferred to a download.
make_venv() {
  local version python
  for version in "${pythons[@]}"; do
    for python in "$version" "${PYENV_ROOT:-${HOME:-}/.pyenv}/versions/$version".*/bin/python; do
      [[ $python == "$version" || -x $python ]] || continue
      "$uv" venv --quiet --no-project --no-python-downloads --python "$python" "$venv" 2>/dev/null && return
    done
  done
  "$uv" venv --quiet --no-project --python "${pythons[0]}" "$venv"
}

extra_packages() {
  ESTIMATOR_HARNESS_WRAPPER=$0 ESTIMATOR_HARNESS_STACK=$asked_stack \
    "$venv/bin/python" -I -m estimator_harness.commands.installing.extra_packages "$uv" "$root/$pins" "$extras" "$@"
}

# Installs the extra packages. One that fails does not stop the run, and is tried and reported again at each call.
install_extras() {
  local is_complete=true outcome=0
  if lacks_extras; then
    say "installing the packages of $extras"
    extra_packages || { is_complete=false; say "going on without it."; }
  fi
  if [[ $# -gt 0 ]]; then extra_packages "$@" || outcome=$?; fi
  if $is_complete && [[ -s $extras ]]; then printf '%s\n' "$(<"$extras")" >"$extras_stamp"; fi
  return "$outcome"
}

# Installs whatever is missing. It is a subshell, so that its folder, variables and lock do not reach the run.
install() (
  set -e
  local callers_folder=$PWD
  cd -- "$root"
  mkdir -p -- "$tools"
  # The jobs of an array start together; one installs and the others wait.
  exec 9>"$tools/lock"
  if command -v flock >/dev/null; then flock 9 || true; fi
  # uv does not read pip's setting for a mirror.
  if [[ -n ${PIP_INDEX_URL:-} ]]; then export UV_DEFAULT_INDEX=${UV_DEFAULT_INDEX:-${UV_INDEX_URL:-$PIP_INDEX_URL}}; fi
  find_uv

  # Without bytecode, importing TensorFlow takes four times as long.
  add() {
    "$uv" pip install --quiet --compile-bytecode --python "$venv/bin/python" "$@" ||
      fail "the install failed, for the reason above. The same command tries again."
  }
  if ! is_installed; then
    if [[ ! -x $venv/bin/python || ! -f $stamp || $(head -n 1 -- "$stamp") != "$root" ]]; then
      rm -rf -- "$venv"
      make_venv || exit "$no_python"
    fi
    say "installing TensorFlow and the other requirements into $venv"
    rm -f -- "$stamp" "$cuda_stamp" "$horovod_stamp" "$extras_stamp"
    add --requirements "$pins" --editable .
  fi
  if lacks_cuda; then
    say "found an NVIDIA GPU; adding TensorFlow's CUDA libraries"
    rm -f -- "$stamp" "$horovod_stamp"
    add --constraints "$pins" 'tensorflow[and-cuda]'
    : >"$cuda_stamp"
  fi
  wanted >"$stamp"
  if lacks_horovod; then
    local line pin others=() wheel
    while read -r line; do
      case $line in horovod==*) pin=$line ;; *==*) [[ $line == \#* ]] || others+=("$line") ;; esac
    done <requirements-horovod.txt
    add "${others[@]}"
    wheel=$("$venv/bin/python" -m estimator_harness.ranks.build "$pin") || exit
    add --no-deps --reinstall "$wheel"
    printf '%s\n' "$(<requirements-horovod.txt)" >"$horovod_stamp"
  fi
  if [[ -d $callers_folder ]]; then cd -- "$callers_folder"; fi
  install_extras "$@"
)

# `set -e` is off within a condition, so the subshell's status is read from $? instead.
install_if_needed() {
  status=0
  if ! is_installed || lacks_cuda || lacks_horovod || lacks_extras || [[ ${#to_add[@]} -gt 0 ]]; then
    trap 'say "stopped during the install. To continue, run the same command again."; exit 75' TERM INT USR1
    set +e
    install ${to_add[@]+"${to_add[@]}"} >&2
    status=$?
    set -e
  fi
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
wants_horovod=false
if [[ ${1:-} == horovod ]] || asks_for_ranks "$@"; then wants_horovod=true; fi
use_stack "${asked_stack:-classic}"
if [[ -z $asked_stack && -f $fallback_stamp && ! -d $venv ]]; then fall_back; fi
if [[ ${1:-} == horovod ]]; then
  [[ $stack == classic ]] || fail "Horovod does not work with a TensorFlow after 2.15. Use --stack=classic." 2
  # MPI or NCCL may have been installed since the last build. The wheel cache decides whether to build again.
  rm -f -- "$horovod_stamp"
fi
install_if_needed
if [[ $status -eq $no_python && $stack == classic && -z $asked_stack && ${1:-} != horovod ]]; then
  fall_back
  install_if_needed
  if [[ $status -eq 0 ]]; then : >"$fallback_stamp"; fi
fi
if [[ $status -eq $no_python ]]; then
  fail "uv could neither find nor download Python ${pythons[0]}. Install it and put it on PATH."
fi
[[ $status -eq 0 ]] || exit "$status"

if [[ $# -eq 0 ]]; then
  set -- resnet "--flagfile=$root/flags/digits.flags"
elif [[ $1 == add ]]; then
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
