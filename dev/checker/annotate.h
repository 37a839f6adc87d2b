// Adds to a compiler's assembly a table of its calls and basic blocks, with their places in the source. The emulator
// then turns a return address into file:line by itself, on any system, with no reader of debug information.
#ifndef CHECKER_ANNOTATE_H
#define CHECKER_ANNOTATE_H

#include "measures.h"
#include "text.h"

#ifdef __APPLE__
#define SYMBOL_PREFIX "_"
#else
#define SYMBOL_PREFIX ""
#endif

// Of x86-64 and ARM64. A function of the maths library counts as one.
inline int flops_of(const string &mnemonic, const string &callee) {
    static const std::set<string> ONE = [] {
        std::set<string> all;
        for (const string &op : split("add sub mul div sqrt min max minnm maxnm"))
            all.insert({op + "ss", op + "sd", "v" + op + "ss", "v" + op + "sd", "f" + op});
        for (const string &function : split("exp exp2 log log2 pow sqrt sin cos tanh erf fmin fmax"))
            all.insert({function, function + "f"});
        return all;
    }();
    if (callee == "fmaf" || callee == "fma" || has(mnemonic, "fmadd") || has(mnemonic, "fmsub")) return 2;
    return (int)ONE.count(callee.empty() ? mnemonic : callee);
}

// An inline function that the emulator has too must not be shared with it, since this copy calls the hooks.
inline std::map<string, string> private_names(const Words &lines, bool hide_main) {
    std::map<string, string> names;
    // These go to host/hooks.h. _Znwm and _Znam are new and new[].
    for (const string &hooked : split("memcpy memmove memset malloc _Znwm _Znam __assert_fail __assert_rtn"))
        names[SYMBOL_PREFIX + hooked] = SYMBOL_PREFIX "__tsan_" + hooked;
    if (hide_main) names[SYMBOL_PREFIX "main"] = SYMBOL_PREFIX "unused_main";
    for (const string &line : lines) {
        if (!starts(line, "\t.weak") && !ends(line, ",comdat")) continue;
        for (const string &word : split(line, "\t ,"))
            if (starts(word, SYMBOL_PREFIX "_Z")) names[word] = word + ".own";
    }
    return names;
}

inline string rename_in(const string &line, const std::map<string, string> &names) {
    if (starts(line, "\t.asci") || starts(line, "\t.string") || starts(line, "\t.file")) return line;
    string renamed;
    size_t done = 0;
    for (size_t at = 0, end; at < line.size(); at = end + 1) {
        for (end = at; in_name(line[end]) || line[end] == '.';) end++;
        auto found = end - at < 4 ? names.end() : names.find(line.substr(at, end - at));
        if (found != names.end()) renamed += line.substr(done, at - done) + found->second, done = end;
    }
    return renamed + line.substr(done);
}

inline string annotate(const string &assembly, bool hide_main) {
    struct Place {
        int file, line, column;
    } here = {0, 0, 0};
    Words lines = split(assembly, "\n");
    std::map<string, string> names = private_names(lines, hide_main);
    std::map<int, string> files; // the user's; a function from any other counts on the line that called it
    std::map<std::pair<int, int>, int> block_flops;
    string text, table;
    int labels = 0, block = 0, sites = 0;
    auto add_site = [&](int label, Place place, SiteKind kind, int flops) {
        table += format("\t.quad Lmlpc%d, Lmlpc_file%d\n\t.long %d, %d, %d, %d\n", label, place.file, place.line,
                        place.column, kind, flops);
        sites++;
    };
    auto close_block = [&] {
        for (const auto &[place, flops] : block_flops)
            add_site(block, {place.first, place.second, 0}, BLOCK_SITE, flops);
        block_flops.clear(), block = 0;
    };

    for (const string &line : lines) {
        bool plain_data = starts(line, "\t.") && !has(line, "_") && !has(line, "main"); // not worth searching
        text += plain_data ? line : rename_in(line, names), text += '\n';
        if (line[0] != '\t' || (line[1] == '.' && line[2] != 'l' && line[2] != 'f' && line[2] != 'c')) continue;
        Words words = split(line, "\t ");
        if (words.empty() || !in_name(words[0][words[0][0] == '.'])) continue;
        auto number = [&](size_t i) { return i < words.size() ? (int)strtol(words[i].c_str(), NULL, 10) : 0; };
        if (words[0] == ".file" && isdigit((unsigned char)words[1][0])) {
            Words quoted = split(line, "\"", true); // the name, or a folder and the name
            string path = quoted.size() < 5                         ? quoted[1]
                          : quoted[1] == "." || quoted[3][0] == '/' ? quoted[3]
                                                                    : quoted[1] + "/" + quoted[3];
            if (!has(path, "checker/host/include") && !has(path, "include/c++/") && !has(path, "usr/include/"))
                files[number(1)] = path;
        } else if (words[0] == ".loc") {
            if (files.count(number(1)) && number(2)) here = {number(1), number(2), number(3)};
        } else if (words[0] == ".cfi_endproc") {
            close_block();
        } else if (words[0][0] != '.' && here.line) {
            bool call = (starts(words[0], "call") || words[0] == "bl") && words.size() > 1;
            string callee = call ? split(words[1], "@")[0].substr(strlen(SYMBOL_PREFIX)) : "";
            if (call) text += format("Lmlpc%d:\n", ++labels);
            if (callee == "__sanitizer_cov_trace_pc") close_block(), block = labels;
            else if (call) add_site(labels, here, has(callee, "enter_kernel") ? KERNEL_SITE : CALL_SITE, 0);
            if (block) block_flops[{here.file, here.line}] += flops_of(words[0], callee);
        }
    }
    text += "\t.data\n";
    for (const auto &[number, path] : files) text += format("Lmlpc_file%d:\n\t.asciz \"%s\"\n", number, path.c_str());
    auto label = [](const string &name) {
        return "\t.globl " SYMBOL_PREFIX + name + "\n" SYMBOL_PREFIX + name + ":\n";
    };
    return text + "\t.p2align 3\n" + label("mlpc_sites") + table + label("mlpc_site_count") +
           format("\t.long %d\n", sites);
}

#endif
