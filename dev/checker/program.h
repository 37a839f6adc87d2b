// `make cuda`: an ordinary program with its own main.
#ifndef CHECKER_PROGRAM_H
#define CHECKER_PROGRAM_H

#include "check.h"

inline Source program_source() {
    string file = path_in("FILE");
    if (!is_file(file))
        bad_usage(file.empty() ? "name a program, as in `make cuda FILE=hello.cu`"
                               : "FILE=" + file + " is not a file; give a path from the folder of the Makefile");
    Source source = source_at(file, "");
    source.entries.resize(1, source.entries[0]);
    return source;
}

inline bool has_main(const string &file) {
    Tokens t(read_file(file));
    for (int i = 0; i < t.size(); i++)
        if (t[i] == "main" && t[i + 1] == "(") return true;
    return false;
}

// Returns the program's path. `extra` are flags that start with -, and objects.
inline string build_program(Source &source, bool for_gpu, const Words &extra = {}) {
    string program = work_folder(source.file) + (for_gpu ? "gpu_program" : "host_program");
    Words defines, objects;
    for (const string &word : extra) (starts(word, "-") ? defines : objects).push_back(word);
    Ran ran = have_nvcc() && extra.empty() && source.undecided()
                  ? compile_for_gpu(source, PROGRAM, for_gpu ? OBJECT : VERDICT)
                  : Ran{true, ""};
    if (ran.ok && for_gpu && source.undecided())
        ran = link_program(program, nvcc_command(), {source.gpu_object}, gpu_libraries(source.file));
    if (!ran.ok) source.decide(DID_NOT_COMPILE, ran.said);
    setenv(PTXAS_VARIABLE, source.gpu_log().c_str(), 1);
    if (!for_gpu && source.undecided()) build_for_host(source, program, objects, defines, true);
    const Entry &verdict = source.entries[0];
    if (verdict.result == SKIPPED) throw Error{source.file + " is skipped, since it " + verdict.reason};
    if (!verdict.result.empty()) throw Error{source.file + " does not compile:\n" + verdict.reason};
    if (string warnings = users_messages(source.gpu_messages); !warnings.empty())
        fprintf(stderr, "%s\n", warnings.c_str());
    return program;
}

// With our own terminal, and with no time limit unless TIMEOUT= gives one. Returns its exit status.
inline int run_attached(const string &program, const Choices &choices) {
    Words command = Words{program} + words_in("ARGS");
    vector<char *> arguments = pointers_to(command);
    unsigned seconds = variable("TIMEOUT").empty() ? 0 : choices.timeout;
    fflush(NULL);
    pid_t child = fork();
    if (!child) {
        signal(SIGPIPE, SIG_DFL), alarm(seconds);
        execv(program.c_str(), arguments.data());
        _exit(127);
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0) throw Error{format("cannot run the program: %s", strerror(errno))};
    if (!WIFSIGNALED(status)) return WEXITSTATUS(status);
    if (WTERMSIG(status) == SIGALRM)
        throw Error{format("no end in %u s: an endless loop? TIMEOUT= allows more", seconds)};
    throw Error{
        format("the program crashed: %s; run it in a debugger: %s", strsignal(WTERMSIG(status)), program.c_str())};
}

inline int cuda_command(const Choices &choices) {
    Source source = program_source();
    if (!has_main(source.file) && !source.entries[0].name.empty())
        bad_usage(source.file + " has a VERSION and no main; use `make check KERNEL=" + shell_quoted(source.file) +
                  "`");
    string program = build_program(source, choices.gpu);
    if (!choices.gpu)
        fprintf(stderr, "Running on the host (no GPU), with bounds and races checked%s%s.\n", have_nvcc() ? "" : "; ",
                have_nvcc() ? "" : WITHOUT_NVCC);
    return run_attached(program, choices);
}

#endif
