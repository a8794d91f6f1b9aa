#!/usr/bin/env bash
# Sets up .venv on first use, then runs one of the project's jobs.
set -euo pipefail
cd "$(dirname "$0")"

usage() {
  cat >&2 <<'END'
usage: ./run.sh             every experiment of the paper and the tutorial, and their report
       ./run.sh quick       the same, shortened to about an hour on two CPU cores
       ./run.sh compare     the paper's tables, with MAML and its baselines at one budget
       ./run.sh demo        prepare, train, evaluate and report on built-in synthetic shapes
       ./run.sh test        lint, type-check and test
       ./run.sh benchmark   time this project beside PyTorch (docs/speed.md)
       ./run.sh gpu         the same for eight minutes at most, offline: it installs nothing, and
                            uses python3 or PYTHON, which needs JAX and PyTorch
       ./run.sh install     only set up .venv
Further arguments go to the job. .venv gets the Python that .python-version names, found on this
machine or downloaded with uv. Set PYTHON to name a particular copy.
END
  exit 2
}

version=$(tr -d '[:space:]' <.python-version)

is_wanted() {
  "$1" -c 'import sys; sys.exit("%d.%d" % sys.version_info[:2] != sys.argv[1])' "$version" 2>/dev/null
}

# Prints the path of a Python that uv has or downloads. Without uv, any Python can install that.
python_from_uv() (
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  cd "$scratch" || exit # away from .python-version, which stops pyenv's python3 if it is missing
  if ! command -v uv >/dev/null; then
    python3 -m venv tools >&2 && tools/bin/python -m pip install --quiet uv >&2 || exit
    PATH=$scratch/tools/bin:$PATH
  fi
  uv python find --system "$version" ||
    { uv python install --no-bin "$version" >&2 && uv python find --system "$version"; }
)

find_python() {
  local python
  if [ -n "${PYTHON:-}" ]; then
    is_wanted "$PYTHON" && echo "$PYTHON" && return
    echo "error: PYTHON=$PYTHON is not Python $version. Unset it, or name one that is." >&2
    return 1
  fi
  for python in "python$version" python3 python; do
    is_wanted "$python" && echo "$python" && return
  done
  python=$(python_from_uv 2>/dev/null) && is_wanted "$python" && echo "$python" && return
  echo "error: this needs Python $version, and uv could not get it. Install it, or name it in PYTHON." >&2
  return 1
}

# Installs the package with the named extra, unless this setup.cfg has been installed with it.
install() {
  local extra=${1:-} python
  if ! is_wanted .venv/bin/python || ! .venv/bin/python -m pip --version >/dev/null 2>&1; then
    python=$(find_python)
    echo "Making .venv with Python $version" >&2
    "$python" -m venv --clear .venv
  fi
  local stamp=.venv/installed${extra:+-$extra}.cfg
  if ! cmp -s setup.cfg "$stamp"; then
    echo "Installing into .venv ${extra:+(with the $extra extra)}" >&2
    .venv/bin/python -m pip install --quiet --no-compile --editable ".${extra:+[$extra]}" >&2
    # pip would compile on one core, and the libraries' own tests too.
    .venv/bin/python -m compileall -qq -j0 -x /tests/ .venv/lib >/dev/null 2>&1 || true
    cp setup.cfg "$stamp"
    cp setup.cfg .venv/installed.cfg
  fi
}

setup() {
  local driver
  install "$@"
  if nvidia-smi -L 2>/dev/null | grep GPU >/dev/null &&
    ! .venv/bin/python -c 'import jax; jax.devices("gpu")' >/dev/null 2>&1; then
    # PyTorch's wheels bring CUDA 13, so ours must too, wherever the driver can run it.
    driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader)
    if [ "${driver%%.*}" -ge 580 ]; then install cuda13; else install cuda12; fi
  fi
}

job=sweep
case ${1:-} in
  -h | --help) usage ;;
  "" | -*) ;;
  *) job=$1 && shift ;;
esac
case $job in
  sweep)
    setup
    exec .venv/bin/python -m maml_pointnet.sweep "$@"
    ;;
  quick | compare)
    setup
    exec .venv/bin/python -m maml_pointnet.sweep "--$job" "$@"
    ;;
  install) setup ;;
  demo)
    setup
    exec .venv/bin/python -m maml_pointnet.demo "$@"
    ;;
  test)
    setup test
    .venv/bin/python -m ruff check .
    .venv/bin/python -m ruff format --check .
    .venv/bin/python -m mypy & # beside the tests, as it uses only one core
    .venv/bin/python -m pytest --numprocesses=2 --dist=loadgroup --no-loadscope-reorder "$@"
    wait $!
    ;;
  benchmark)
    setup benchmark
    exec .venv/bin/python -m benchmarks "$@"
    ;;
  gpu)
    exec "${PYTHON:-python3}" -u -m benchmarks --minutes=7.5 --seconds=2 "$@"
    ;;
  *) usage ;;
esac
