# shellcheck shell=bash
# What the scripts that alter a kernel on purpose share. It gives them $work/kernels, a copy of
# kernels/ to edit.
cd "$(dirname "$0")/.." || exit
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -R kernels "$work"

# test_altered MODULE TESTS: compiles the copy's MODULE.cu to PTX, and runs some of src/cuda's tests
# on the emulator with that in place of the build's. Their output is in $work/log.
test_altered() {
  local images=$work/classes/dev/descent/internal/cuda/native
  rm -rf "$work/classes"
  make -s -C "$work/kernels" OUT="$images" ARCHITECTURES= "$images/$1.fatbin" >/dev/null || exit
  JAVA_TOOL_OPTIONS=-Xbootclasspath/a:$work/classes mvn -B test -P'emulator,!native' -pl src/cuda -am \
    -Dtest="$2" -Dsurefire.failIfNoSpecifiedTests=false -DdisableXmlReport >"$work/log" 2>&1 || true
}
