// Compiles a source for the GPU and for the host, and links it. dev.mk builds the parts that never change, and passes
// the compilers and their flags in the environment. What is built here is kept, and used again while its inputs last.
#ifndef CHECKER_BUILD_H
#define CHECKER_BUILD_H

#include "annotate.h"
#include "gpu_only.h"
#include "process.h"
#include "sources.h"
#include "translate.h"

inline bool have_nvcc() { return !variable("NVCC").empty(); }
inline Words words_in(const char *name) { return shell_words(variable(name)); }
inline string work_folder(const string &file) { return variable("DEV") + "/files/" + digest(absolute(file)) + "/"; }

// ---- Keeping what was built: beside it is a digest of the recipe and of each input ----

inline string stamp_of(const string &recipe, const Words &inputs) {
    string text = digest(recipe + __DATE__ __TIME__) + "\n";
    for (const string &input : inputs) text += digest(read_file(input)) + input + "\n";
    return text;
}

inline bool is_fresh(const string &target, const string &recipe) {
    string stamp = read_file(target + ".stamp");
    Words inputs;
    for (const string &line : split(stamp, "\n"))
        if (line.size() > 16) inputs.push_back(line.substr(16));
    return is_file(target) && stamp == stamp_of(recipe, inputs);
}

inline Ran link_program(const string &program, const Words &linker, const Words &objects, const Words &libraries) {
    Words command = linker + objects + libraries;
    FileLock lock(program + ".lock");
    if (is_fresh(program, join(command))) return {true, ""};
    string scratch = scratch_name(program); // the old one may be running
    Ran ran = run_program(command + Words{"-o", scratch});
    if (ran.ok && !rename(scratch.c_str(), program.c_str()))
        write_file(program + ".stamp", stamp_of(join(command), objects));
    return ran;
}

// ---- The text that is compiled ----

// Compilers are given a file of our naming, since nvcc passes names through a shell.
inline string as_it_is(const string &file) {
    return "#include \"" + (has(file, "..") ? absolute(file) : file) + "\"\n";
}

// A version may count on what it was once given: the project's headers without asking, the ladders' helpers by their
// bare names, and a namespace in which its own names hide ours. A file that does not compile as it is gets those.
inline string as_released(const string &file) {
    string libraries, headers, body, text = read_file(file);
    for (const string &line : split(starts(text, "\xef\xbb\xbf") ? text.substr(3) : text, "\n", true)) {
        string name = between(line, "\"", "\"");
        bool includes = starts(replace(replace(line, " ", ""), "\t", ""), "#include");
        body += includes ? "\n" : line + "\n";
        if (!includes) continue;
        if (has(name, "mlpc/")) name = name.substr(name.find("mlpc/"));
        else if (is_file(folder_of(file) + name)) name = absolute(folder_of(file) + name);
        for (const string &op : all_ops())
            if (!is_file(name) && is_file("dev/" + op + "/" + name)) name = "dev/" + op + "/" + name;
        if (is_file(name)) headers += "#include \"" + name + "\"\n";
        else libraries += line + "\n";
    }
    return libraries + "#include \"mlpc/gpu.cuh\"\n#include \"mlpc/ops.cuh\"\n" + headers +
           "namespace own {\n#line 1 \"" + file + "\"\n" + body + "}\n";
}

// A compiler's messages, without the lines about our own wrapping.
inline string users_messages(const string &said) {
    Words kept;
    for (const string &line : split(said, "\n"))
        if (!has(line, variable("DEV") + "/") && !starts(line, "ptxas info") && !has(line, "bytes stack frame"))
            kept.push_back(starts(line, "./") ? line.substr(2) : line);
    return first_lines(join(kept, "\n"), 30);
}

// ---- For the GPU ----

// A user's warnings are not errors, whatever the project's are.
inline Words nvcc_command() {
    Words command = words_in("NVCC");
    for (const string &flag : words_in("GPU_FLAGS"))
        if (!has(flag, "-Werror")) command.push_back(flag);
    return command;
}

inline Words gpu_libraries(const string &file) {
    string text = read_file(file);
    Words libraries = words_in("GPU_LIBS");
    for (const string &library : split("cublas cublasLt curand cufft cusparse cudnn"))
        if (has(text, library + "Create") && !has(text, "mlpc/cublas.cuh")) libraries.push_back("-l" + library);
    return libraries;
}

// Gives every name that the object defines an ending of its own, but for the table of versions. Two files may then both
// have a `kernel`, a `launch<16>` or a `main`.
inline void keep_apart(const string &object, const string &ending) {
    Ran names = run_program({"nm", "-P", "--defined-only", object});
    if (!names.ok) throw Error{names.said};
    std::set<string> renamings;
    for (const string &line : split(names.said, "\n")) {
        string name = split(line)[0];
        if (only(name, "") && !has(Words{"versions", "version_count", "code_arch"}, name))
            renamings.insert(name + " " + name + "." + ending);
    }
    write_file(object + ".names", join({renamings.begin(), renamings.end()}, "\n") + "\n");
    Ran renamed = run_program({"objcopy", "--redefine-syms=" + object + ".names", object});
    if (!renamed.ok) throw Error{renamed.said};
}

inline Words prerequisites_in(const string &rule) {
    Words files;
    string text = replace(replace(replace(replace(rule, "\\\n", " "), "\\ ", "\1"), "\\#", "#"), "$$", "$");
    for (const string &word : split(text.substr(text.find(':') + 1), " \n")) files.push_back(replace(word, "\1", " "));
    return files;
}

// A program keeps its names, and gets no second try. Where only nvcc's verdict and the kernels' registers are wanted,
// the host compiler need not generate code, and the object is an empty file.
enum Contents { VERSIONS, PROGRAM };
enum Wanted { VERDICT, OBJECT };

// Sets source.gpu_object, or returns why not.
inline Ran compile_for_gpu(Source &source, Contents contents, Wanted wanted) {
    string folder = work_folder(source.file), unit = folder + "gpu.cu";
    string object = folder + (wanted == VERDICT ? "verdict.o" : contents == PROGRAM ? "program.o" : "gpu.o");
    Words command = nvcc_command() + Words{wanted == OBJECT ? "-Xcompiler=-fPIC" : "-Xcompiler=-fsyntax-only"} +
                    Words{"-Xptxas=-v", "-MMD", "-MF", object + ".d", "-c", unit, "-o", object};
    FileLock lock(folder + "lock");
    string recipe = join(command) + source.file + read_file(variable("BUILD") + "/gpu.flags");
    if (!is_fresh(object, recipe)) {
        remove(object.c_str());
        string text = read_file(source.file);
        write_file(unit, as_it_is(source.file));
        Ran ran = run_program(command);
        bool released = !ran.ok && contents == VERSIONS;
        if (released) {
            write_file(unit, as_released(source.file));
            Ran second = run_program(command);
            if (second.ok || !has(text, "#include")) ran = second;
        }
        if (!ran.ok) return {false, users_messages(ran.said)};
        if (wanted == VERDICT) write_file(object, "");
        else if (contents == VERSIONS) keep_apart(object, digest(absolute(source.file)));
        Words inputs = {source.file};
        for (const string &input : prerequisites_in(read_file(object + ".d")))
            if (input != unit && !has(input, "/include/")) inputs.push_back(input);
        write_file(object + ".log", (released ? "R" : "-") + ran.said);
        write_file(object + ".stamp", stamp_of(recipe, inputs));
    }
    string log = read_file(object + ".log");
    source.gpu_object = object, source.as_released = starts(log, "R"), source.gpu_messages = log.substr(!log.empty());
    return {true, ""};
}

// Keeps the variables of the make that started us, and drops its options: its job server is closed to us.
inline Ran run_make(const Words &targets) {
    string flags = " " + variable("MAKEFLAGS");
    bool only_variables = !has(flags, " -") && has(flags, "="); // as Make 3.81 writes them
    flags = has(flags, " -- ") ? flags.substr(flags.find(" -- ")) : only_variables ? flags : "";
    FileLock lock(variable("DEV") + "/make.lock");
    return run_program(Words{variable("MAKE_PROGRAM"), "-sk", format("-j%d", cores())} + targets,
                       {"MAKEFLAGS=" + flags, "MAKELEVEL=0"});
}

// A whole ladder is the unit that the trainer links. If that does not compile, its files are tried alone.
inline void compile_all_for_gpu(vector<Source> &sources, Wanted wanted) {
    bool trainer_too = wanted == OBJECT;
    std::map<string, size_t> chosen;
    for (const Source &source : sources) chosen[source.ladder]++;
    Words units;
    for (Source &source : sources) {
        Words files = ladder_files(source.ladder);
        size_t rungs =
            std::count_if(files.begin(), files.end(), [&](const string &file) { return is_rung(source.ladder, file); });
        if (source.file == TRAINER && trainer_too) source.gpu_object = variable("DEV") + "/gpu/defaults.o";
        else if (!source.ladder.empty() && chosen[source.ladder] == rungs)
            source.gpu_object = variable("DEV") + "/gpu/" + source.ladder + ".o";
        if (!source.gpu_object.empty() && !has(units, source.gpu_object)) units.push_back(source.gpu_object);
    }
    string said = units.empty() ? "" : run_make(units).said;
    in_parallel(sources.size(), [&](size_t i) {
        Source &source = sources[i];
        if (is_file(source.gpu_object) || !source.undecided() || (source.file == TRAINER && !trainer_too)) return;
        Ran ran = source.file == TRAINER ? Ran{false, users_messages(said)} : compile_for_gpu(source, VERSIONS, wanted);
        if (!ran.ok) source.decide(DID_NOT_COMPILE, ran.said);
    });
}

// ---- For the host ----

// These make the compiler call host/hooks.h at each load, store and basic block, and keep the accesses as written.
inline Words host_flags() {
    Words flags =
        split("-std=c++17 -O1 -g1 -w -fPIC -fno-strict-aliasing -fwrapv -fno-optimize-sibling-calls -fno-math-errno "
              "-fno-stack-protector -fsanitize=thread");
#ifdef __clang__
    flags = flags + split("-fsanitize-coverage=trace-pc,bb,no-prune -fno-unroll-loops -fdebug-compilation-dir=. "
                          "-fno-addrsig -mllvm -tsan-instrument-read-before-write -mllvm -tsan-distinguish-volatile "
                          "-mllvm -tsan-instrument-func-entry-exit=0 -mllvm -disable-block-placement");
    if (!variable("SANITIZE").empty()) flags.push_back("-fsanitize=alignment,array-bounds,shift-exponent");
#else
    flags = flags +
            split("-fsanitize-coverage=trace-pc -fno-tree-sra -fno-tree-sink -fno-thread-jumps -fno-reorder-blocks");
    if (__GNUC__ >= 11)
        flags = flags + split("--param=tsan-distinguish-volatile=1 --param=tsan-instrument-func-entry-exit=0");
    if (!variable("SANITIZE").empty()) flags.push_back("-fsanitize=alignment,bounds,shift-exponent");
#endif
    return flags;
}

inline bool is_toolkit_header(const string &name) {
    for (const string &start :
         split("cuda cub/ cublas cudnn cufft curand cusolver cusparse cuComplex thrust/ mma.h nv "
               "cooperative_groups/ crt/ device_ driver_ vector_ builtin_types sm_ host_ texture_"))
        if (starts(name, start)) return only(name, "./") && !has(name, "..");
    return false;
}

// The toolkit's headers are for nvcc. Each that the host lacks gets a nearly empty one, so that only its use stops a
// file.
inline void write_stand_in(const string &folder, const string &name) {
    string brings = starts(name, "cooperative_groups/")         ? "cooperative_groups.h"
                    : name == "cuda/atomic"                     ? "atomic_ref.h"
                    : starts(name, "cublas") || name == "mma.h" ? "cuda_bf16.h"
                                                                : "cuda_runtime.h";
    make_folders(folder + name);
    write_file(folder + name, "#include <" + brings + ">\n#include <other_headers.h>\n");
}

// The first header of the toolkit that the preprocessor missed, or took from the system's folders, as it does where a
// package manager installed CUDA. Its output enters a system's header with a line such as # 1 "/usr/include/mma.h" 1 3.
inline string toolkit_header_in(const string &messages, const string &preprocessed) {
    for (size_t at = 0; (at = preprocessed.find("\n# 1 \"/", at)) != string::npos; at++) {
        string line = preprocessed.substr(at + 1, preprocessed.find('\n', at + 1) - at);
        string name = between(line, "/include/", "\"");
        if (has(line, "\" 1 3") && !has(line, "/host/include/") && is_toolkit_header(name)) return name;
    }
    string missing = has(messages, "file not found") ? between(messages, "fatal error: '", "'")
                                                     : between(messages, "fatal error: ", ": No such");
    return is_toolkit_header(missing) ? missing : "";
}

// What it says is the preprocessed text, or else the compiler's messages.
inline Ran preprocess(const string &unit, const Words &defines) {
    string stand_ins = variable("DEV") + "/host/include/";
    Words command = words_in("CXX") + defines + split("-E -w -std=c++17 -x c++ -I. -U_FORTIFY_SOURCE") +
                    split("-D__CUDACC__ -D__CUDA_ARCH__=800 -isystem dev/checker/host/include") +
                    Words{"-isystem", stand_ins, unit};
    for (string last;;) {
        Process compiler(command, {"LC_ALL=C"});
        bool ok = compiler.listen(COMPILE_SECONDS) && !compiler.status;
        const string &text = compiler.said[Process::OUTPUT], &messages = compiler.said[Process::ERRORS];
        string header = toolkit_header_in(messages, text);
        if (header.empty() || header == last) return {ok, ok ? text : messages};
        write_stand_in(stand_ins, last = header);
    }
}

struct HostBuild {
    bool ok;
    string said, needs_gpu;
};

inline HostBuild compile_text_for_host(const string &text, const string &stem, const Words &defines, bool program) {
    write_file(stem + ".cu", "#include <cuda_runtime.h>\n" + text);
    Ran ran = preprocess(stem + ".cu", defines);
    if (!ran.ok) return {false, ran.said, ""};
    string recipe = variable("CXX") + join(host_flags()) + ran.said;
    if (is_fresh(stem + ".o", recipe)) return {true, "", ""};
    Translator translated(ran.said);
    write_file(stem + ".ii", translated.text());
    ran = run_program(words_in("CXX") + host_flags() + Words{"-S", stem + ".ii", "-o", stem + ".s"}, {"LC_ALL=C"});
    if (!ran.ok) return {false, ran.said, what_needs_gpu(translated.names, ran.said)};
    write_file(stem + ".s", annotate(read_file(stem + ".s"), !program));
    ran = run_program(words_in("CXX") + Words{"-c", stem + ".s", "-o", stem + ".o"});
    if (!ran.ok) return {false, ran.said, "the host's assembler refuses " + stem + ".s, and another CXX= may not"};
    remove((stem + ".ii").c_str()), remove((stem + ".s").c_str());
    write_file(stem + ".o.stamp", stamp_of(recipe, {}));
    return {true, "", ""};
}

// Links `path` from the source, the emulator and `parts`. If that fails, the source's versions get their result.
inline bool build_for_host(Source &source, const string &path, const Words &parts, const Words &defines, bool program) {
    string stem = path + "_unit", text = read_file(source.file);
    FileLock lock(work_folder(source.file) + "lock");
    Words all = defines + Words{"-DHOST_TRANSLATED"};
    HostBuild built = compile_text_for_host(source.as_released ? as_released(source.file) : as_it_is(source.file), stem,
                                            all, program);
    if (!built.ok && built.needs_gpu.empty() && !program && !have_nvcc()) {
        HostBuild second = compile_text_for_host(as_released(source.file), stem, all, program);
        if (second.ok || !second.needs_gpu.empty() || !has(text, "#include")) built = second;
    }
    string messages = users_messages(built.said), complaint = between(messages, "error: ", "\n");
    if (!built.needs_gpu.empty()) source.decide(SKIPPED, "needs a GPU: " + built.needs_gpu);
    else if (!built.ok && have_nvcc() && !source.gpu_object.empty())
        source.decide(SKIPPED, "needs a GPU: nvcc accepts it, but it uses what the host lacks (" + complaint + ")");
    else if (!built.ok) source.decide(DID_NOT_COMPILE, messages);
    if (!built.ok) return false;
    // The emulator comes first, so that it is ready for the source's static initializers.
    Ran linked = link_program(path, words_in("CXX"), words_in("HOST_RUNTIME") + parts + Words{stem + ".o"},
                              {"-pthread", "-ldl"});
    if (!linked.ok) source.decide(DID_NOT_COMPILE, first_lines(linked.said, 30));
    return linked.ok;
}

inline bool build_host_worker(Source &source) {
    // A file may still say for itself that it needs a GPU.
    string text = "\n" + read_file(source.file), why = trim(between(text, "\n// Needs a GPU:", "\n"));
    if (!why.empty()) source.decide(SKIPPED, "needs a GPU: " + why.substr(0, why.size() - ends(why, ".")));
    string path = work_folder(source.file) + "host_worker";
    Words defines = source.file == TRAINER ? Words{"-DTESTING"} : Words();
    if (string prelude = variable("HOST_PRELUDE"); !prelude.empty()) // LANES=64
        defines = defines + Words{"-include", prelude}, path += "_" + digest(prelude);
    if (!source.undecided() || !build_for_host(source, path, words_in("HOST_WORKER"), defines, false)) return false;
    source.host_worker = path;
    return true;
}

#endif
