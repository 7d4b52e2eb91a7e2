#!/usr/bin/env bash
# On a machine with a GPU: builds, tests, runs compute-sanitizer, and benchmarks beside torchvision.
# Installs nothing. Needs torch, torchvision, ninja, numpy, pytest and pytest-xdist.
# Usage: scripts/check_gpu.sh [folder for logs], with PYTHON set if it is not python3.
set -uo pipefail
cd "$(dirname "$0")/.."

python=${PYTHON:-python3}
out=${1:-build/gpu}
mkdir -p "$out"
export TORCHOPS_CUDA=1
failed=()

# Runs a command for at most some seconds. The limits add up to less than ten minutes.
step() {
  local name=$1 seconds=$2
  shift 2
  echo "== $name"
  timeout "$seconds" "$@" >"$out/$name.log" 2>&1 || failed+=("$name (status $?)")
  tail -n 12 "$out/$name.log"
}

finish() {
  ((${#failed[@]} == 0)) && echo "Passed. Logs are in $out." && exit 0
  echo "Failed: ${failed[*]}. Status 124 means out of time. Logs are in $out."
  exit 1
}

step build 130 "$python" torchops/_build.py
((${#failed[@]} == 0)) || finish

ignored=()
if ! "$python" -c 'import shapely' 2>/dev/null; then
  echo "No shapely: rotated boxes are compared only with the CPU kernels."
  ignored=(--ignore tests/test_rotated.py)
fi
step tests 150 "$python" -m pytest -q -n 6 --gpu --require-cuda --ignore tests/routes "${ignored[@]}"

# Without PyTorch's cache each tensor is an allocation of its own, whose edges memcheck can see.
for tool in memcheck racecheck synccheck; do
  step "$tool" 50 env PYTORCH_NO_CUDA_MEMORY_CACHING=1 \
    compute-sanitizer --tool "$tool" --kernel-name kns=detops --error-exitcode 1 \
    "$python" -m pytest -q --require-cuda tests/test_cuda_gpu.py::test_waits
done

step benchmark 150 "$python" -m benchmarks --device cuda --seconds 0.05 --out "$out/benchmarks" \
  --op nms batched_nms multiclass_nms decode_boxes pixel_shuffle
finish
