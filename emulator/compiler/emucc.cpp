// emucc compiles CUDA for the emulator, and is used like `nvcc -c`. It preprocesses (two_passes.h), rewrites the syntax
// that C++ lacks (translate.h), compiles with a call before each load and store, and adds a table of those calls to the
// assembly (annotate.h). A second copy, optimized and with no such calls, serves the launches that run unchecked
// (../grid.h). The Makefile defines EMULATOR_CXX and EMULATOR_INCLUDE.
#include "annotate.h"
#include "gpu_only.h"
#include "translate.h"
#include "two_passes.h"

#include <future>
#include <sys/wait.h>

static const char *const USAGE = R"(usage: emucc [OPTION...] -c FILE.cu -o FILE.o
  -I -D -U -include -isystem   as for any compiler; also -MMD and -MP, given -MF and -MT
  -g               for gdb: keeps every variable, and checks every launch
  --checked        checks every launch, and compiles in half the time
  --no-sanitize    leaves alignment and the indices of declared arrays unchecked
  --apart=A,B      hides from other objects all that this one defines, but the variables A and B)";

struct Options {
    string source, object;
    Words preprocessor;
    bool debug = false, checked = false, sanitize = true, apart = false;
    Words shared; // with other objects, in spite of `apart`
};

static Options parse(const Words &words) {
    Options options;
    for (size_t i = 0; i < words.size(); i++) {
        const string &word = words[i];
        bool has_value = i + 1 < words.size();
        if (word == "-o" && has_value) options.object = words[++i];
        else if (has(split("-I -D -U -include -isystem -MF -MT"), word) && has_value)
            options.preprocessor = options.preprocessor + Words{word, words[++i]};
        else if (has(split("-I -D -U -M"), word.substr(0, 2))) options.preprocessor.push_back(word);
        else if (word == "-g") options.debug = options.checked = true;
        else if (word == "--checked") options.checked = true;
        else if (word == "--no-sanitize") options.sanitize = false;
        else if (starts(word, "--apart=")) options.apart = true, options.shared = split(word.substr(8), ",");
        else if (word[0] != '-' && options.source.empty()) options.source = word;
        else if (word != "-c") throw Error{"emucc does not take " + word + "\n" + USAGE, EXIT_EMULATOR_FAILED};
    }
    if (options.source.empty() || options.object.empty()) throw Error{USAGE, EXIT_EMULATOR_FAILED};
    return options;
}

// A file between two steps. Several commands may be building the same object.
struct Scratch {
    string path;

    Scratch(const Options &options, const char *ending) : path(scratch_name(options.object) + ending) {}
    ~Scratch() { remove(path.c_str()); }
};

// Runs the host's compiler, and returns its messages if it refuses the source.
static string run_compiler(const Words &arguments) {
    string command = "LC_ALL=C " EMULATOR_CXX, said;
    for (const string &word : arguments) command += " " + shell_quoted(word);
    FILE *compiler = popen((command + " 2>&1").c_str(), "r"); // NOLINT(bugprone-command-processor): CXX may have flags
    for (int c; compiler && (c = getc(compiler)) != EOF;) said += (char)c;
    int status = compiler ? pclose(compiler) : -1;
    if (!status) return "";
    bool broke = !WIFEXITED(status) || WEXITSTATUS(status) != 1 || !has(said, "error");
    for (const char *sign : {"signal terminated program", "No space left on device", "unable to execute command"})
        broke |= has(said, sign);
    if (broke) throw Error{"the emulator failed, since " EMULATOR_CXX " did:\n" + said, EXIT_EMULATOR_FAILED};
    return said;
}

// ---- Preprocessing ----

static bool is_toolkit_header(const string &name) {
    for (const string &start :
         split("cuda cub/ cublas cudnn cufft curand cusolver cusparse cuComplex thrust/ mma.h nv "
               "cooperative_groups/ crt/ device_ driver_ vector_ builtin_types sm_ host_ texture_"))
        if (starts(name, start)) return only(name, "./") && !has(name, "..");
    return false;
}

// The toolkit's headers are for nvcc. Each that the host lacks gets a nearly empty one, so that only its use stops a
// file.
static void write_stand_in(const string &folder, const string &name) {
    string brings = starts(name, "cooperative_groups/") ? "cooperative_groups.h"
                    : name == "cuda/atomic"             ? "atomic_ref.h"
                    : name == "cuda_pipeline.h"         ? "cuda_pipeline_primitives.h"
                    : starts(name, "cublas")            ? "cuda_bf16.h"
                                                        : "cuda_runtime.h";
    make_folders(folder + name);
    write_file(folder + name, "#include <" + brings + ">\n#include <other_headers.h>\n");
}

// The first header of the toolkit that the preprocessor missed, or took from the system's folders, as it does where a
// package manager installed CUDA. Its output enters a system's header with a line such as # 1 "/usr/include/mma.h" 1 3.
static string toolkit_header_in(const string &messages, const string &preprocessed) {
    for (size_t at = 0; (at = preprocessed.find("\n# 1 \"/", at)) != string::npos; at++) {
        string line = preprocessed.substr(at + 1, preprocessed.find('\n', at + 1) - at);
        string name = between(line, "/include/", "\"");
        if (has(line, "\" 1 3") && !has(line, "emulator/include/") && is_toolkit_header(name)) return name;
    }
    string missing = has(messages, "file not found") ? between(messages, "fatal error: '", "'")
                                                     : between(messages, "fatal error: ", ": No such");
    return is_toolkit_header(missing) ? missing : "";
}

static string preprocess(const Options &options, const string &stand_ins, const Words &for_pass) {
    Scratch output(options, ".ii");
    Words command = split("-E -w -std=c++17 -x c++ -U_FORTIFY_SOURCE -D__CUDACC__ -D__CUDA_ARCH__=800") +
                    Words{"-isystem", EMULATOR_INCLUDE, "-isystem", stand_ins, "-include", "cuda_runtime.h"} +
                    options.preprocessor + for_pass + Words{options.source, "-o", output.path};
    for (string last;;) {
        string messages = run_compiler(command), text = read_file(output.path);
        string header = toolkit_header_in(messages, text);
        if (!header.empty() && header != last) write_stand_in(stand_ins, last = header);
        else if (messages.empty()) return text;
        else throw Error{messages};
    }
}

// ---- Compiling ----

// These make the compiler call ../hooks.h at each load, store and basic block, and keep the accesses as written.
static Words checked_flags(const Options &options) {
    Words flags = split(options.debug ? "-O0 -g" : "-O1 -g1") + split("-fno-optimize-sibling-calls -fsanitize=thread");
#ifdef __clang__
    flags = flags + split("-fsanitize-coverage=trace-pc,bb,no-prune -fno-unroll-loops -fdebug-compilation-dir=. "
                          "-fno-addrsig -mllvm -tsan-instrument-read-before-write -mllvm -tsan-distinguish-volatile "
                          "-mllvm -tsan-instrument-func-entry-exit=0 -mllvm -disable-block-placement");
    if (options.sanitize) flags.push_back("-fsanitize=alignment,array-bounds,shift-exponent");
#else
    flags = flags +
            split("-fsanitize-coverage=trace-pc -fno-tree-sra -fno-tree-sink -fno-thread-jumps -fno-reorder-blocks");
    if (__GNUC__ >= 11)
        flags = flags + split("--param=tsan-distinguish-volatile=1 --param=tsan-instrument-func-entry-exit=0");
    if (options.sanitize) flags.push_back("-fsanitize=alignment,bounds,shift-exponent");
#endif
    return flags;
}

static Words unchecked_flags() {
    Words flags = split("-O3 -g0 -fno-builtin-printf");
#ifdef __x86_64__
    if (__builtin_cpu_supports("fma")) flags.push_back("-mfma"); // or fmaf is a call
#elif defined(__clang__)
    flags.push_back("-mno-global-merge"); // it reaches the other copy's variables by their names
#else
    flags.push_back("-fno-section-anchors");
#endif
    return flags;
}

// For conversions that saturate; see ../hooks.h.
#ifdef __clang__
static const char *const BOTH_COPIES = "-fno-addrsig -fno-strict-float-cast-overflow";
#elif defined(__x86_64__)
static const char *const BOTH_COPIES = "-fno-tree-sink -fsanitize=float-cast-overflow";
#else
static const char *const BOTH_COPIES = "";
#endif

static string assembly_of(const Translator &translated, const Words &flags, const Options &options) {
    Scratch input(options, ".ii"), output(options, ".s");
    write_file(input.path, translated.text());
    string messages = run_compiler(split("-std=c++17 -w -fPIE -fno-strict-aliasing -fwrapv -fno-math-errno "
                                         "-ffp-contract=off -fno-stack-protector -S") +
                                   split(BOTH_COPIES) + flags + Words{input.path, "-o", output.path});
    if (messages.empty()) return read_file(output.path);
    string feature = what_needs_gpu(translated.names, messages);
    throw feature.empty() ? Error{messages} : Error{"needs a GPU: " + feature, EXIT_NEEDS_GPU};
}

static string checked_copy(const string &text, const string &for_device, const Options &options) {
    auto compiled = [&](const string &source) {
        // Clang obeys this pragma whatever its flags say, and an unrolled loop's arithmetic is then counted too low.
        string rolled = replace(source, "\n#pragma unroll", "\n#pragma ignored");
        return assembly_of(Translator(rolled, options.sanitize, false), checked_flags(options), options);
    };
    try {
        return compiled(text);
    } catch (const Error &error) {
        string alone = join_passes(for_device, "");
        if (alone == text || error.status == EXIT_EMULATOR_FAILED) throw;
        compiled(alone); // which throws if the fault is not in the host's bodies
        throw Error{"needs a GPU: the emulator cannot compile what __CUDA_ARCH__ keeps for the host\n" + error.message,
                    EXIT_NEEDS_GPU};
    }
}

// The checked copy alone decides whether the source compiles.
static string unchecked_copy(const string &text, const Options &options) {
    try {
        return assembly_of(Translator(text, false, true), unchecked_flags(), options);
    } catch (const Error &) {
        return "";
    }
}

static void compile(const Options &options, const string &stand_ins) {
    make_folders(options.object);
    string for_device = preprocess(options, stand_ins, {});
    string text = join_passes(for_device, preprocess(options, stand_ins, {"-U__CUDA_ARCH__"}));
    string ending = std::to_string(std::hash<string>()(options.object));
    std::future<string> unchecked = std::async([&] { return options.checked ? "" : unchecked_copy(text, options); });
    string assembly = checked_copy(text, for_device, options), copy = unchecked.get();
    if (copy.empty() && !options.checked)
        fprintf(stderr, "warning: the emulator could not compile a fast copy of %s, so it will run slowly\n",
                options.source.c_str());
    assembly = annotate(assembly, copy, ending);
    if (options.apart) assembly = keep_apart(assembly, options.shared, ending);
    Scratch input(options, ".s"), output(options, ".o");
    write_file(input.path, assembly);
    string messages = run_compiler({"-c", input.path, "-o", output.path});
    if (!messages.empty() || rename(output.path.c_str(), options.object.c_str()))
        throw Error{"the emulator failed to assemble " + options.object + "; try another CXX=\n" + messages,
                    EXIT_EMULATOR_FAILED};
}

int main(int argc, char **argv) {
    try {
        compile(parse(Words(argv + 1, argv + argc)), folder_of(argv[0]) + "stand_ins/");
    } catch (const Error &error) {
        fprintf(stderr, "%s%s", error.message.c_str(), ends(error.message, "\n") ? "" : "\n");
        return starts(error.message, "cannot write") ? EXIT_EMULATOR_FAILED : error.status;
    }
}
