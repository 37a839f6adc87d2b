// The files that a command judges, and the versions in them. These are found in the source text, and not by running it,
// so that a version that cannot be built or run still gets a result.
#ifndef CHECKER_SOURCES_H
#define CHECKER_SOURCES_H

#include "choices.h"
#include "emulator/compiler/tokens.h"
#include "emulator/measures.h"

#include <functional>

const char *const TRAINER = "train_mlp.cu";
const char *const PASSED = "passed", *const WRONG = "wrong", *const DID_NOT_COMPILE = "did_not_compile",
                  *const SKIPPED = "skipped";
// A full disk or a lack of memory says nothing of a kernel. It is then skipped, with a reason that begins with this.
const char *const OUR_FAILURE = "not judged, since the checker failed: ";

struct Timing {
    Case timed;
    string precision;
    double us, spread, flops, bytes, copy_us, registers, local_bytes, blocks_per_sm; // as worker.cu replies
    double percent = NAN;                                                            // of the yardstick's speed
};

// A version and what became of it.
struct Entry {
    string op, name, file;
    string result, reason; // empty while it is still in the running
    string diagnosis, printed, debugger;
    Words notes, precisions, layouts;
    int cases_passed = 0;
    vector<std::pair<string, string>> failure;
    vector<Timing> timings;
    bool host_is_sure = false; // it failed on the host, in a way that a GPU cannot overrule
    struct Pace {
        double work = 1 << 16, us = 2000;
    } pace; // of its largest case on the GPU so far; at first, that of one thread

    Entry(string op, string name, string file) : op(std::move(op)), name(std::move(name)), file(std::move(file)) {}
    void decide(const string &verdict, const string &why) {
        if (result.empty()) result = verdict, reason = why;
    }
};

// What is compiled as one: a file, or the trainer with its headers.
struct Source {
    string file;
    string ladder; // the op whose rungs.txt lists it, if any
    vector<Entry> entries;
    bool narrowed = false; // it has other versions, which were not asked for
    string built_for_gpu;  // its worker or program; with no GPU, only the sign that nvcc accepted it
    string gpu_log;        // the file with nvcc's warnings, and with each kernel's registers
    string host_worker;

    explicit Source(string file, string ladder = "") : file(std::move(file)), ladder(std::move(ladder)) {}
    bool is_users() const { return ladder.empty() && file != TRAINER; }
    bool undecided() const {
        return std::any_of(entries.begin(), entries.end(), [](const Entry &entry) { return entry.result.empty(); });
    }
    void decide(const string &verdict, const string &why) {
        for (Entry &entry : entries) entry.decide(verdict, why);
    }
};

// The op whose struct has this name: Crossentropy, or LayerNorm for layer_norm.
inline string op_with_struct(string type) {
    if (!isupper((unsigned char)type[0])) return "";
    for (char &c : type) c = (char)tolower((unsigned char)c);
    for (const string &op : all_ops())
        if (replace(op, "_", "") == type) return op;
    return "";
}

// The op whose struct is this function's argument, by its last declaration before token `end`.
inline string op_of_function(const string &function, const Tokens &t, int end) {
    string op;
    for (int i = end - 1; i >= 0 && op.empty(); i--)
        if (t[i] == function && t[i + 1] == "(") op = op_with_struct(t[i + 2 + (t[i + 2] == "const")]);
    return op;
}

// The op of each is that of its function, which may be in one of `headers`, or `op` where the text does not show it.
inline vector<Entry> entries_in(const string &file, const string &op, const Words &headers = {}) {
    Tokens t(read_file(file));
    vector<Entry> found;
    for (int i = 0; i < t.size(); i++) {
        if ((t[i] != "VERSION" && t[i] != "TEXTBOOK_MATMUL") || t[i + 1] != "(" || t[i + 2][0] != '"' ||
            t[i + 3] != ",")
            continue;
        int function = i + 4;
        while (t.is_one_of(function, "(&")) function++;
        string own = t[i] == "VERSION" ? op_of_function(t[function], t, i) : "matmul";
        for (size_t h = 0; h < headers.size() && own.empty(); h++) {
            Tokens header(read_file(headers[h]));
            own = op_of_function(t[function], header, header.size());
        }
        Entry entry(own.empty() ? op : own, t[i + 2].substr(1, t[i + 2].size() - 2), file);
        auto same = [&](const Entry &other) { return other.op == entry.op && other.name == entry.name; };
        if (std::none_of(found.begin(), found.end(), same)) found.push_back(entry);
    }
    return found;
}

// A file in which the text shows no version gets a stand-in with no name, since a macro may yet make one.
inline Source source_at(const string &file, const string &op, const string &ladder = "") {
    Source source(file, ladder);
    source.entries = entries_in(file, op);
    if (source.entries.empty()) source.entries.emplace_back(op, "", file);
    if (file.find_first_of("\"\\\n") != string::npos)
        source.decide(DID_NOT_COMPILE, "a compiler cannot take a path with a double quote or a backslash; rename it");
    for (Entry &entry : source.entries)
        if (entry.name.size() > 100 || !only(entry.name, ".-"))
            entry.decide(DID_NOT_COMPILE, "its name is not one word; use letters, digits and _");
    return source;
}

inline Words ladder_files(const string &op) { return files_under("dev/" + op, ".cu", 0); }

inline Words rungs_of(const string &op) {
    Words rungs, listed = split(read_file("dev/" + op + "/rungs.txt"), "\r\n");
    for (const string &file : ladder_files(op))
        if (has(listed, name_of(file))) rungs.push_back(file);
    return rungs;
}

inline vector<Source> project_sources() {
    vector<Source> sources;
    for (const string &op : all_ops()) {
        Words rungs = rungs_of(op);
        for (const string &file : ladder_files(op)) sources.push_back(source_at(file, op, has(rungs, file) ? op : ""));
    }
    Source trainer(TRAINER);
    Words files = Words{TRAINER} + files_under("mlpc", ".cuh", 1) + files_under("fast", "", 2);
    for (const string &file : files)
        for (const Entry &entry : entries_in(file, "", files))
            if (!entry.op.empty()) trainer.entries.push_back(entry);
    if (is_file(TRAINER)) sources.push_back(trainer);
    return sources;
}

inline vector<Source> filter_entries(vector<Source> sources, const std::function<bool(const Entry &)> &wanted) {
    vector<Source> left;
    for (Source &source : sources) {
        auto end = std::remove_if(source.entries.begin(), source.entries.end(), std::not_fn(wanted));
        source.narrowed |= end != source.entries.end();
        source.entries.erase(end, source.entries.end());
        if (!source.entries.empty()) left.push_back(source);
    }
    return left;
}

// By op, and within one in the order of the files.
inline vector<Entry *> entries_of(vector<Source> &sources) {
    vector<Entry *> entries;
    for (const string &op : Words{""} + all_ops())
        for (Source &source : sources)
            for (Entry &entry : source.entries)
                if (entry.op == op) entries.push_back(&entry);
    return entries;
}

inline vector<Source> chosen_sources(const Choices &choices) {
    string where = choices.kernels.empty() ? "dev/" : join(choices.kernels);
    vector<Source> sources = choices.kernels.empty() ? project_sources() : vector<Source>();
    for (const string &file : choices.kernels) {
        if (!is_file(file)) bad_usage("KERNEL=" + file + " is not a file; give a path from the folder of the Makefile");
        sources.push_back(source_at(file, choices.ops.empty() ? "" : choices.ops[0]));
    }
    sources =
        filter_entries(sources, [&](const Entry &entry) { return choices.ops.empty() || has(choices.ops, entry.op); });
    if (sources.empty())
        bad_usage(where + " has no version of " + join(choices.ops, ", ") + "; leave OP out, or see `make new`");

    Words names;
    for (const Entry *entry : entries_of(sources))
        if (!has(names, entry->name) && !entry->name.empty()) names.push_back(entry->name);
    if (names.empty()) return sources;
    for (const string &name : choices.names)
        if (!has(names, name)) bad_usage("NAME=" + name + " is not in " + where + "; choose from " + join(names, ", "));
    sources = filter_entries(
        sources, [&](const Entry &entry) { return choices.names.empty() || has(choices.names, entry.name); });

    std::map<string, string> first_files;
    for (Entry *entry : entries_of(sources)) {
        auto [first, fresh] = first_files.emplace(entry->op + "=" + entry->name, entry->file);
        if (!fresh && !entry->name.empty())
            entry->decide(DID_NOT_COMPILE, first->second + " has the same name; rename one");
    }
    return sources;
}

#endif
