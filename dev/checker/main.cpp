// The commands of dev/dev.mk, which passes make's variables in the environment.
#include "accuracy.h"
#include "author.h"
#include "grade.h"

// Make looks at times, so a target that would not change is left alone.
static void copy_if_changed(const string &from, const string &to) {
    string bytes = read_file(from);
    make_folders(to);
    if (bytes != read_file(to)) write_file(to, bytes);
}

// `object OUT FILE`: a user's file, to be linked into the trainer.
static int object_command(const string &out, const string &file) {
    if (!is_file(file)) bad_usage("cannot read " + file + "; give the path of a .cu file");
    Source source(file);
    Ran ran = compile_for_gpu(source, VERSIONS, OBJECT);
    if (!ran.ok) throw Error{file + " does not compile:\n" + ran.said};
    copy_if_changed(source.gpu_object, out);
    return 0;
}

// `emulated OUT FILE [FLAG or OBJECT]...`: a program, built as by `make cuda HOST=1` and not run.
static int emulated_command(const string &out, const string &file, const Words &extra) {
    Source source = source_at(file, "");
    copy_if_changed(build_program(source, false, extra), out);
    return chmod(out.c_str(), 0755);
}

// So that JSON= is valid whatever happens, and a grader never reads the run before.
static void write_unfinished(const string &path, const string &error) {
    if (!path.empty())
        write_file(path, json::object({{"ok", "false"},
                                       {"error", json::text(error)},
                                       {"device", "\"\""},
                                       {"versions", "[]"},
                                       {"kernels", "[]"}}) +
                             "\n");
}

static int run_command(const Words &words) {
    const string &command = words[0];
    if (command == "object" && words.size() == 3)
        return object_command(words[1], starts(words[2], "~/") ? path_in("KERNEL") : words[2]);
    if (command == "emulated" && words.size() >= 3)
        return emulated_command(words[1], words[2], {words.begin() + 3, words.end()});
    Choices choices;
    if (command == "check" || command == "bench") return check_command(choices, command == "bench");
    if (command == "explain") return explain_command(choices);
    if (command == "grade") return grade_command(choices);
    if (command == "cuda") return cuda_command(choices);
    if (command == "new") return new_command(choices);
    if (command == "sass") return sass_command(choices);
    if (command == "accuracy") return accuracy_command(choices);
    bad_usage("unknown command " + command + "; run this through make");
}

int main(int count, char **arguments) try {
    if (count < 2 || variable("DEV").empty()) bad_usage("run this through make; `make help` lists the targets");
    signal(SIGPIPE, SIG_IGN);
    setvbuf(stdout, NULL, _IOLBF, 0);
    string json = has(split("check bench explain grade"), arguments[1]) ? output_in("JSON") : "";
    if (starts(json, "/dev/")) json.clear(); // a stream takes one answer
    write_unfinished(json, "the run did not finish");
    try {
        return run_command({arguments + 1, arguments + count});
    } catch (const Error &error) {
        write_unfinished(json, error.message);
        throw;
    }
} catch (const Error &error) {
    fprintf(stderr, "error: %s\n", error.message.c_str());
    return error.status;
} catch (const std::exception &error) {
    fprintf(stderr, "error: %s; is the machine short of memory or threads?\n", error.what());
    return EXIT_FAILED;
}
