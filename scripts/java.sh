# shellcheck shell=sh
# What the launchers share. Set root to the top of the project or of a GPU test bundle, source this
# file, and:
#
#   run_jar MODULE JAR [java arguments...]    for example: run_jar benchmarks benchmarks.jar Main
#
# A bundle has its own Java in runtime/, its jars where Maven would put them, and no pom.xml.
: "${root:?must name the top of the project}"

# Reads the version from the release file, which is much quicker than starting a JVM.
is_java_25() {
  [ -x "$1/bin/java" ] && grep -Eqs '^JAVA_VERSION="(2[5-9]|[3-9][0-9])' "$1/release" &&
    { [ -x "$1/bin/javac" ] || [ ! -f "$root/pom.xml" ]; } # A bundle needs only a runtime.
}

# Exports JAVA_HOME as a Java 25 or later.
find_java() {
  on_path=$(realpath "$(command -v java)" 2>/dev/null) || on_path=
  for home in "$root/runtime" "${JAVA_HOME:-}" "${on_path%/bin/java}" /usr/lib/jvm/* /opt/java/* \
    "${HOME:-}"/.sdkman/candidates/java/* "${HOME:-}"/.jdks/* \
    /Library/Java/JavaVirtualMachines/*/Contents/Home; do
    if is_java_25 "$home"; then
      export JAVA_HOME="$home"
      return
    fi
  done
  echo "Descent needs a JDK 25 or later, and found none. Install one, or set JAVA_HOME." >&2
  exit 1
}

# is_stale MODULE JAR: folders count too, since a deleted file shows only in its folder's time.
# A launcher lists any further folders that its jar depends on in more_sources.
is_stale() {
  # shellcheck disable=SC2086 # more_sources holds any number of folders.
  [ ! -f "$root/$1/target/$2" ] || [ -n "$(
    cd "$root" && find pom.xml kernels native src/core/pom.xml src/core/main src/cuda/pom.xml \
      src/cuda/main src/djl/main ${more_sources:-} "$1/pom.xml" "$1/main" -newer "$1/target/$2" |
      head -n 1
  )" ]
}

# build_jar MODULE JAR: builds MODULE/target/JAR if it is missing or older than its sources.
# A launcher lists any further arguments for Maven in more_goals.
build_jar() {
  find_java
  if [ ! -f "$root/pom.xml" ] || ! is_stale "$1" "$2"; then
    return
  fi
  if ! command -v mvn >/dev/null; then
    echo "Building $2 needs Maven, and mvn is not on the PATH." >&2
    exit 1
  fi
  (
    # Two commands started together must not build over each other.
    if command -v flock >/dev/null; then flock 9; fi
    is_stale "$1" "$2" || exit 0
    echo "Building $2 ..." >&2
    rm -f "$root/$1/target/$2" # A command that is still running keeps its copy.
    # shellcheck disable=SC2086 # more_goals holds any number of words.
    if ! log=$(cd "$root" &&
      mvn -B -q -Dmaven.test.skip=true -pl "$1" -am package ${more_goals:-} 2>&1); then
      printf '%s\n' "$log" >&2
      exit 1
    fi
    printf '%s\n' "$log" | grep CPU-only >&2 || true
    touch "$root/$1/target/$2"
  ) 9<"$root/pom.xml" || exit 1
}

# run_jar MODULE JAR [java arguments...]: becomes a JVM with the jar as its class path.
run_jar() {
  build_jar "$1" "$2"
  jar=$root/$1/target/$2
  shift 2
  # shellcheck disable=SC2086 # JAVA_OPTS holds any number of flags.
  exec "$JAVA_HOME/bin/java" --add-modules jdk.incubator.vector \
    --enable-native-access=ALL-UNNAMED ${JAVA_OPTS:-} -cp "$jar" "$@"
}
