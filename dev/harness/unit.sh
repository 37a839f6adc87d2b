#!/bin/sh
# unit.sh UNIT.cu FILE.cu...: writes the unit, but leaves an unchanged one alone so that make does not rebuild it.
set -e
unit=$1
shift
mkdir -p "$(dirname "$unit")"
trap 'rm -f "$unit.$$"' EXIT
LC_ALL=C awk -v unit="$(basename "$unit" .cu)" -v search="dev/$OP/ ./ $(echo dev/*/)" -f dev/harness/unit.awk "$@" >"$unit.$$"
cmp -s "$unit.$$" "$unit" || mv "$unit.$$" "$unit"
