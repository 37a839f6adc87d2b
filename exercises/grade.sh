#!/bin/sh
# `make exercise`: an answer must be right, and then meet its lesson's goals in goals.txt. tools/exercises.mk passes
# N, SOLUTION, FILE, BUILD, CC, HAVE_GPU and MAKE_PROGRAM in the environment.
set -u

refuse() {
    printf 'error: %s\n' "$1" >&2
    exit 2
}

case $N in
[1-9]) number=0$N ;;
0[1-9] | 1[0-3]) number=$N ;;
*) refuse "choose a lesson from 1 to 13, as in \`make exercise N=3\`" ;;
esac
lesson=${number#0}

case $SOLUTION in
'' | 0) folder=exercises ;;
1) folder=exercises/solutions ;;
*) refuse "SOLUTION=$SOLUTION means nothing; SOLUTION=1 grades our solution" ;;
esac
[ -z "$FILE" ] || [ $folder = exercises ] || refuse "FILE= and SOLUTION=1 each choose the answer; give one of them"

# Our solution's name is the exercise's, so an editor's or a learner's copy beside it is never taken for it.
set -- exercises/solutions/"$number"_*.c*
given=exercises/${1##*/}
case $FILE in
'') answer=$folder/${1##*/} ;;
\~/*) answer=$HOME/${FILE#*/} ;;
-*) answer=./$FILE ;;
*) answer=$FILE ;;
esac
[ -f "$answer" ] || refuse "$answer is not a file; FILE= takes a path from the folder of the Makefile"

# An exercise ends in its judge's #include, or in a VERSION, which the checker judges. That line makes it this exercise.
ending=$(tail -n 1 "$1" | tr -d '\r')
cut -c "1-${#ending}" "$answer" | grep -qxF -- "$ending" ||
    refuse "$answer lacks the last line of $given; put it back: $ending"

mkdir -p "$BUILD" && scratch=$(mktemp -d "$BUILD/exercise.XXXXXX") || exit 1
trap 'rm -rf "$scratch"' EXIT
trap 'exit 130' INT TERM

# Make would expand a $ in a path.
path=$(printf '%s' "$answer" | sed 's/\$/$$/g')
checker() {
    "$MAKE_PROGRAM" -s --no-print-directory FILE= KERNEL= OP= NAME= SHAPE= LAYOUT= PRECISION= JSON= ARGS= "$@" \
        >"$scratch/said" 2>&1
}

not_yet() {
    grep -v '^[a-z]*make\(\[[0-9]*\]\)\{0,1\}: ' "$scratch/said"
    grep "^$lesson|" exercises/hints.txt | while IFS='|' read -r _ text hint; do
        [ -f "$scratch/goals" ] || ! grep -qF -- "$text" "$scratch/said" || printf '\nHint: %s\n' "$hint"
    done
    [ ! -f "$scratch/goals" ] || { echo && cat "$scratch/goals"; }
    printf '\nExercise %s is not solved yet: %s\nEdit %s, and run this again.\n' "$lesson" "$1" "$answer"
    exit 1
}

case $ending in
VERSION*)
    checker check KERNEL="$path" || not_yet "see what the checker found."
    set -- KERNEL="$path"
    ;;
*.h\")
    # shellcheck disable=SC2086 # CC may have flags
    { $CC -std=c11 -g -I. -x c "$answer" -o "$scratch/program" -lm && "$scratch/program"; } >"$scratch/said" 2>&1 ||
        not_yet "see the error above."
    ;;
*)
    # The emulator comes first, even with a GPU, which would hide a race.
    set -- FILE="$path" TIMEOUT="${TIMEOUT:-60}"
    checker cuda "$@" HOST=1 || not_yet "see the error above."
    [ -z "$HAVE_GPU" ] || checker cuda "$@" || not_yet "it passes on the emulator, and fails on the GPU."
    set -- "$@" ARGS=counted
    ;;
esac

if grep -q "^$lesson " exercises/goals.txt; then
    checker explain "$@" JSON="$scratch/counts.json" || not_yet "see the error above."
    LC_ALL=C awk -v lesson="$lesson" -v json="$scratch/counts.json" -f exercises/counts.awk exercises/goals.txt \
        >"$scratch/goals" || not_yet "the results are right, and a goal is missed."
    cat "$scratch/goals"
fi
printf 'Exercise %s is solved: %s\n' "$lesson" "$answer"
