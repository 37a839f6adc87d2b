# Joins versions into one translation unit, since nvcc takes over a second to start: awk -f unit.awk FILE.cu...
# Headers come first, then the sibling .cuh files once each, then every version in a namespace of its own, so that two
# files may use the same names. #line keeps the compiler's messages pointing at the real files.

function readable(path,    line, status) {
    if (path in inlined) return 1 # it may be open further up
    status = (getline line < path)
    close(path)
    return status >= 0
}

# Beside the including file, or else in the ladders, so that a copy of a version builds anywhere.
function find_helper(name, includer,    folders, count, i) {
    sub(/[^\/]*$/, "", includer)
    if (readable(includer name)) return includer name
    count = split(search, folders, " ")
    for (i = 1; i <= count; i++) if (readable(folders[i] name)) return folders[i] name
    return ""
}

# Returns the file's text without its #include lines, and sets `macros` to the lines that forget its #defines.
function read_source(path,    text, line, number, name, helper, undefine) {
    text = "#line 1 \"" path "\"\n"
    while ((getline line < path) > 0) {
        if (++number == 1) sub(/^\357\273\277/, "", line) # a byte order mark is legal only at the top of a unit
        sub(/\r$/, "", line)
        name = line
        if (sub(/^[ \t]*#[ \t]*define[ \t]+/, "", name)) {
            sub(/[^A-Za-z0-9_].*/, "", name)
            undefine = undefine "#undef " name "\n"
        } else if (line ~ /^[ \t]*#[ \t]*(if|el|endif)/) { # an #include keeps its conditions
            name = line ~ /\\$/ ? (line ~ /#[ \t]*if/ ? "#if 1" : "#elif 1") : line
            libraries = libraries name "\n"
            headers = headers name "\n"
        } else if (line ~ /^[ \t]*#[ \t]*pragma[ \t]+once/) {
            line = ""
        } else if (line ~ /^[ \t]*#[ \t]*include/) {
            helper = ""
            if (!sub(/"[^"]*mlpc\//, "\"mlpc/", line) && split(line, quoted, "\"") > 2)
                helper = find_helper(quoted[2], path)
            if (line ~ /include[ \t]*</) {
                libraries = libraries "#line " number " \"" path "\"\n" line "\n"
            } else if (helper == "") {
                headers = headers "#line " number " \"" path "\"\n" line "\n"
            } else if (!(helper in inlined)) {
                inlined[helper] = 1
                helper = read_source(helper)
                helpers = helpers helper
            }
            line = ""
        }
        text = text line "\n"
    }
    close(path)
    macros = undefine
    return text
}

BEGIN {
    for (i = 1; i < ARGC; i++) {
        if (!readable(ARGV[i])) {
            print "error: cannot read " ARGV[i] "; give the path of a .cu file" > "/dev/stderr"
            exit 2
        }
        name = ARGV[i]
        gsub(/.*\/|\.cu$/, "", name)
        gsub(/[^A-Za-z0-9]+/, "_", name)
        text = read_source(ARGV[i])
        versions = versions "namespace v" i "_" name " {\n" text "}\n" macros
    }
    # Libraries go before mlpc, whose fail() macro would rewrite the fail() of C++'s streams.
    printf "#include <cuda_runtime.h>\n%s", libraries
    printf "#include \"mlpc/gpu.cuh\"\n#include \"mlpc/ops.cuh\"\n%s", headers
    # On the host the namespace has no name: AddressSanitizer guards a template's __shared__ arrays only there.
    printf "#ifdef __CUDACC__\nnamespace unit_%s {\n#else\nnamespace {\n#endif\n%s%s}\n", unit, helpers, versions
}
