#!/usr/bin/env bash
# Sets up .venv on first use, then runs one of the project's jobs.
set -euo pipefail
cd "$(dirname "$0")"

usage() {
  cat >&2 <<'END'
usage: ./run.sh             every experiment of the paper and the tutorial, and their report
       ./run.sh quick       the same, shortened to under an hour on two CPU cores
       ./run.sh demo        prepare, train, evaluate and report on built-in synthetic shapes
       ./run.sh test        lint, type-check and test
       ./run.sh benchmark   time this project beside PyTorch (docs/speed.md)
       ./run.sh gpu         the checks and the benchmark, stopped within eight minutes
       ./run.sh install     only set up .venv
Further arguments go to the job. Set PYTHON to choose the Python that makes .venv.
END
  exit 2
}

# Installs the package with the named extra, unless this setup.cfg has been installed with it.
install() {
  local extra=${1:-} python=${PYTHON:-python3}
  if ! .venv/bin/python -m pip --version >/dev/null 2>&1; then
    if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
      echo "error: this needs Python 3.11 or later. Name one, as in PYTHON=python3.12 ./run.sh" >&2
      exit 1
    fi
    "$python" -m venv .venv
  fi
  local stamp=.venv/installed${extra:+-$extra}.cfg
  if ! cmp -s setup.cfg "$stamp"; then
    echo "Installing into .venv ${extra:+(with the $extra extra)}" >&2
    .venv/bin/python -m pip install --quiet --editable ".${extra:+[$extra]}" >&2
    cp setup.cfg "$stamp"
    cp setup.cfg .venv/installed.cfg
  fi
}

setup() {
  install "$@"
  if nvidia-smi -L 2>/dev/null | grep GPU >/dev/null &&
    ! .venv/bin/python -c 'import jax; jax.devices("gpu")' >/dev/null 2>&1; then
    install cuda12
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
  quick)
    setup
    exec .venv/bin/python -m maml_pointnet.sweep --quick "$@"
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
    .venv/bin/python -m mypy
    exec .venv/bin/python -m pytest --numprocesses=2 --dist=loadfile "$@"
    ;;
  benchmark)
    setup benchmark
    exec .venv/bin/python -m benchmarks "$@"
    ;;
  gpu)
    setup benchmark
    exec .venv/bin/python -m benchmarks --minutes=7.5 --seconds=2 "$@"
    ;;
  *) usage ;;
esac
