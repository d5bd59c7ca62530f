# shellcheck shell=bash
# What the scripts in tools/ share. Each function does nothing if its work is done.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$root/build
deps=$build/deps
python=$deps/python/bin/python

# Lets clones in different folders share ccache's work.
export CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1

say() {
  printf '\n==> %s\n' "$*"
}

die() {
  printf '%s\n' "$*" >&2
  exit 1
}

in_ci() {
  [[ ${CI:-} == true ]]
}

have() {
  command -v "$1" >/dev/null
}

# listed_packages GROUP...: those of packages.txt that are in no group or in one of these.
listed_packages() {
  local package group
  while read -r package group || [[ -n $package ]]; do
    if [[ -n $package && $package != '#'* && (-z $group || " $* " == *" $group "*) ]]; then
      echo "$package"
    fi
  done <"$root/tools/packages.txt"
}

# install_packages GROUP...
install_packages() {
  local wanted package missing=() as_root=()
  mapfile -t wanted < <(listed_packages "$@")
  if ! have apt-get; then
    say "This system has no apt-get. Going on as if it had the equivalents of: ${wanted[*]}"
    return
  fi
  for package in "${wanted[@]}"; do
    if [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) != installed* ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]} > 0)) || return 0

  local advice="Run this as root, then try again:
  apt-get update && apt-get install ${missing[*]}"
  if ((EUID != 0)); then
    have sudo || die "Packages are missing, and there is no sudo to install them with. $advice"
    as_root=(sudo)
  fi
  say "Installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
  # One broken repository of the user's should not stop an install from the others.
  "${as_root[@]}" apt-get update -qq || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" ||
    die "The packages could not be installed. $advice"
}

# NumPy and safetensors, against which the tests hold Kiln's files, and the Python linters.
install_python() {
  local requirements=$root/tools/requirements.txt
  cmp -s "$requirements" "$deps/python/installed.txt" && return
  say "Installing tools/requirements.txt into build/deps/python with pip"
  python3 -m venv --clear "$deps/python"
  "$python" -m pip install --quiet --disable-pip-version-check -r "$requirements"
  cp "$requirements" "$deps/python/installed.txt"
}

# any_has PATTERN FOLDER...: whether one of the folders holds a file that matches.
any_has() {
  local pattern=$1 folder
  shift
  for folder in "$@"; do
    [[ -n $folder ]] && compgen -G "$folder/$pattern" >/dev/null && return 0
  done
  return 1
}

install_hiprtc() {
  any_has 'lib*/libhiprtc.so*' "${ROCM_PATH:-}" /opt/rocm "$deps/rocm" && return
  if ! have micromamba; then
    in_ci && die "CI needs hipRTC: install ROCm and set ROCM_PATH, or install micromamba."
    say "There is no ROCm, nor micromamba to get hipRTC with, so its tests will be skipped"
    return
  fi
  say "Installing hipRTC from conda-forge into build/deps/rocm with micromamba"
  rm -rf "$deps/rocm"
  micromamba create --yes --quiet --prefix "$deps/rocm" -c conda-forge hip-runtime-amd=6.3.3 || {
    rm -rf "$deps/rocm"
    die "hipRTC could not be installed."
  }
}

# NVIDIA's wheels of NVRTC and the CUDA headers, for the installed driver if there is one.
nvrtc_wheels() {
  local driver
  driver=$(cat /sys/module/nvidia/version 2>/dev/null || true)
  if [[ -n $driver ]] && ((${driver%%.*} < 580)); then
    printf '%s\n' 'nvidia-cuda-nvrtc-cu12==12.9.*' 'nvidia-cuda-runtime-cu12==12.9.*' \
      'nvidia-nvtx-cu12==12.9.*'
  else
    printf '%s\n' 'nvidia-cuda-nvrtc==13.0.*' 'nvidia-cuda-runtime==13.0.*' 'nvidia-nvtx==13.0.*'
  fi
}

install_nvrtc() {
  any_has include/nvrtc.h "${CUDA_HOME:-}" "${CUDA_PATH:-}" /usr/local/cuda /usr "$deps/cuda" &&
    return
  local wheels folder staging=$deps/cuda.partial
  mapfile -t wheels < <(nvrtc_wheels)
  say "Installing ${wheels[*]} into build/deps/cuda with pip"
  rm -rf "$staging" "$deps/cuda"
  "$python" -m pip install --quiet --disable-pip-version-check --no-deps \
    --target "$staging/wheels" "${wheels[@]}"
  mkdir "$staging/cuda"
  for folder in "$staging"/wheels/nvidia/*/{lib,include}; do
    cp -al "$folder" "$staging/cuda/"
  done
  mv "$staging/cuda" "$deps/cuda"
  rm -rf "$staging"
}

# configure OPTION...: a build/ that exists keeps its generator and its other options.
configure() {
  local options=(--log-level=WARNING)
  if [[ ! -f $build/CMakeCache.txt ]]; then
    options+=(-G Ninja -DKILN_TESTS=OFF)
    if have ccache; then
      options+=(-DCMAKE_CXX_COMPILER_LAUNCHER=ccache)
    fi
  fi
  cmake -S "$root" -B "$build" "${options[@]}" "$@" >/dev/null
}

# compile TARGET...
compile() {
  cmake --build "$build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "$@"
}

# Turns from build/ to build-sanitized/, which the sanitized tests and the fuzzer share.
configure_sanitized() {
  build=$root/build-sanitized
  mkdir -p "$build"
  [[ -L $build/deps ]] || ln -s "$deps" "$build/deps"
  # Debian's package of Clang's OpenMP removes every other version. With GCC's, and no flag to
  # turn it on, the CPU device runs on one thread.
  local openmp
  openmp="-idirafter$(g++ -print-file-name=include) '-D__malloc__(deallocator)=__malloc__'"
  configure -DCMAKE_C_COMPILER=clang-19 -DCMAKE_CXX_COMPILER=clang++-19 -DKILN_TESTS=ON \
    -DKILN_SANITIZE=address,undefined -DKILN_FUZZER=ON "-DCMAKE_INCLUDE_PATH=$deps/cuda/include" \
    "-DOpenMP_CXX_FLAGS=$openmp" -DOpenMP_CXX_LIB_NAMES=gomp \
    "-DOpenMP_gomp_LIBRARY=$(g++ -print-file-name=libgomp.so)"
  # hipRTC's LLVM gives its thread a signal stack, which the sanitizer would free as its own.
  export ASAN_OPTIONS=${ASAN_OPTIONS:-use_sigaltstack=0}
  export UBSAN_OPTIONS=${UBSAN_OPTIONS:-print_stacktrace=1}
  export LSAN_OPTIONS=${LSAN_OPTIONS:-suppressions=$root/tests/leaks.txt:print_suppressions=0}
}

# A test that can't run prints "skipped" and why. The runners' own counts are not such lines.
skipped_tests() {
  grep -ai 'skipped' "$build/Testing/Temporary/LastTest.log" |
    grep -avE '^\[doctest\] test cases:|^[0-9]+ (passed|skipped)' | sort -u || true
}

# run_tests CTEST_ARGUMENT...
run_tests() {
  say "Running the tests"
  KILN_CACHE_DIR=$(mktemp -d)
  export KILN_CACHE_DIR
  trap 'rm -rf "$KILN_CACHE_DIR"' EXIT
  # Tests run side by side, so a CPU thread that spun while it waited would hold up the one it awaits.
  export OMP_WAIT_POLICY=passive
  ctest --test-dir "$build" --parallel "$(nproc)" --output-on-failure --no-tests=error "$@"

  local skipped
  skipped=$(skipped_tests)
  if [[ -n $skipped ]]; then
    say "Not everything could run here"
    echo "$skipped"
    if in_ci && grep -vE 'needs an? ([A-Za-z]+ )?GPU' <<<"$skipped" >&2; then
      die "In CI a test may skip only by saying that it \"needs a GPU\", and those above do not."
    fi
  fi
}
