# Holds the JSON of `make explain` against one lesson's rows of goals.txt. It fails if a goal is missed.
#   awk -v lesson=4 -v json=counts.json -f counts.awk goals.txt

function field(object, key) {
    if (!match(object, "\"" key "\": *[-+.e0-9]+")) return 0
    return substr(object, RSTART + length(key) + 3, RLENGTH - length(key) - 3) + 0
}

function most(a, b) { return a > b ? a : b }

# Traffic is summed over the kernels. For the rest, the largest counts.
function add(kernel) {
    count["launches"] += field(kernel, "launches")
    count["blocks"] = most(count["blocks"], field(kernel, "blocks"))
    count["threads"] = most(count["threads"], field(kernel, "blocks") * field(kernel, "threads"))
    count["idle_percent"] = most(count["idle_percent"], int(100 * field(kernel, "idle_lanes") + 0.5))
    count["loads"] += field(kernel, "global_load_requests")
    count["stores"] += field(kernel, "global_store_requests")
    count["atomics"] += field(kernel, "global_atomic_requests")
    count["sectors"] += field(kernel, "global_load_sectors") + field(kernel, "global_store_sectors")
    count["sectors"] += field(kernel, "global_atomic_sectors")
    count["shared_loads"] += field(kernel, "shared_load_requests")
    count["conflicts"] += field(kernel, "shared_load_wavefronts") - field(kernel, "shared_load_wavefronts_ideal")
    count["conflicts"] += field(kernel, "shared_store_wavefronts") - field(kernel, "shared_store_wavefronts_ideal")
}

BEGIN {
    title["launches"] = "kernel launches"
    title["blocks"] = "blocks"
    title["threads"] = "threads"
    title["idle_percent"] = "idle lanes, %"
    title["loads"] = "loads from global memory, by warps"
    title["stores"] = "stores to global memory, by warps"
    title["atomics"] = "atomics on global memory, by warps"
    title["sectors"] = "sectors of global memory"
    title["shared_loads"] = "loads from shared memory, by warps"
    title["conflicts"] = "passes lost to bank conflicts"

    # Of the objects in the file, only a kernel's has "launches".
    RS = "{"
    while ((getline object < json) > 0)
        if (object ~ /"launches":/) add(object)
    RS = "\n"
}

$1 == lesson {
    value = count[$2] + 0
    met = $3 == "<=" ? value <= $4 + 0 : value >= $4 + 0
    printf "%-7s %s: %d (goal: at %s %d)\n", met ? "met" : "MISSED", title[$2], value, $3 == "<=" ? "most" : "least", $4
    if (met) next
    sub(/^[^ ]+ +[^ ]+ +[^ ]+ +[^ ]+ +/, "")
    print "        " $0
    missed = 1
}

END { exit missed }
