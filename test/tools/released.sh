#!/usr/bin/env bash
# Keeps released.tar.gz, the sources of the last release. The compatibility check and the upgrade specs build from it,
# so that they work in a clone without history.
#
#   released.sh commit   prints the released commit
#   released.sh update   writes the archive from that commit
#   released.sh check    fails if the archive differs from the commit, in a clone that has it
set -euo pipefail

commit=62bd160
cd "$(dirname "$0")/../.."
archive=test/tools/released.tar.gz

sources() {
  git archive --format=tar "$commit" -- . ':!*_test.go' ':!*/testdata/*' ':!test' ':!docs' ':!.github' ':!.ci'
}

case ${1:-} in
  commit) echo "$commit" ;;
  update) sources | gzip -9n >"$archive" ;;
  check)
    if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
      echo "This clone lacks the commit $commit, so $archive is not compared with it."
      exit
    fi
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    mkdir "$work/commit" "$work/archive"
    sources | tar -xf - -C "$work/commit"
    tar -xzf "$archive" -C "$work/archive"
    diff -rq "$work/commit" "$work/archive" || { echo "$archive is not the commit $commit: run make released-archive." && exit 1; }
    ;;
  *) echo "Usage: $0 commit|update|check" >&2 && exit 2 ;;
esac
