# Takes the place of a recipe's shell while `rehearsal.py` watches `make check`.
#
#   rehearsal.sh LINE             Notes the line, and runs it only if it leads to more recipes.
#   rehearsal.sh --note WORD...   Notes a command.

note() {
    printf '%s\0' "$PWD" "$(readlink "/proc/$$/fd/0")" "$#" "$@"
    env -0
    printf '\0'
} >>"$VALGRIND_LSP_NOTES"

if [ "$1" = --note ]; then
    note "$@"
    exit
fi

# Make reads from a pipe only for `$(shell ...)`. Automake's harness has been told to use `--note`.
if [ ! -p /dev/stdout ] && [ "${1#*VALGRIND_LSP_REHEARSAL}" = "$1" ]; then
    note "$1"
    case " $1 " in
    *[[:space:]\;\&\(/]make[[:space:]\;\)]*) ;;
    *) exit 0 ;;
    esac
fi
exec ${VALGRIND_LSP_SHELL:-/bin/sh} -c "$1"
