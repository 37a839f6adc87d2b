// `make grade`: a folder of submissions, and one CSV.
#ifndef CHECKER_GRADE_H
#define CHECKER_GRADE_H

#include "explain.h"

// The columns of `make explain`, summed over the version's kernels.
inline Words count_cells(const Choices &choices, const Source &source, const Entry &entry) {
    if (entry.result != PASSED || source.host_worker.empty()) return Words(8);
    Entry running = entry;
    running.result.clear();
    vector<Case> cases = explained_cases(choices, Judge(choices), running);
    if (cases.empty() || cases[0].work() > MOST_HOST_WORK) return Words(8);
    Answer answer;
    vector<Profile> profiles = count_case(choices, source, entry, cases[0], answer);
    if (!answer.ok() || profiles.empty()) return Words(8);
    Counts all;
    for (const Profile &profile : profiles) all.add(profile.total);
    Words cells = {cases[0].shape()};
    for (int traffic : {GLOBAL_LOAD, GLOBAL_STORE, SHARED_LOAD, SHARED_STORE})
        cells.push_back(json::number(all.of[count_of(traffic, COST)]));
    auto lighter = [](const Profile &a, const Profile &b) { return a.total.cycles() < b.total.cycles(); };
    return cells + Words{json::number(all.excess(SHARED_LOAD)), format("%.1f", 100 * all.idle()),
                         std::max_element(profiles.begin(), profiles.end(), lighter)->largest_loss()};
}

// Of the largest shape that it was timed on.
inline Words speed_cells(const Entry &entry) {
    if (entry.result != PASSED || entry.timings.empty()) return Words(3);
    auto smaller = [](const Timing &a, const Timing &b) { return a.timed.work() < b.timed.work(); };
    const Timing &t = *std::max_element(entry.timings.begin(), entry.timings.end(), smaller);
    return {t.timed.shape(), format("%.4g", t.us), isnan(t.percent) ? "" : format("%.4g", t.percent)};
}

inline int grade_command(const Choices &choices) {
    string folder = path_in("DIR"), csv = output_in("CSV");
    if (folder.empty()) bad_usage("name the submissions, as in `make grade DIR=submissions`");
    if (!is_folder(folder))
        bad_usage("DIR=" + folder + " is not a folder; give a path from the folder of the Makefile");
    while (folder.size() > 1 && ends(folder, "/")) folder.pop_back();
    if (csv.empty()) csv = folder + "/grades.csv";
    if (access((folder_of(csv) + ".").c_str(), W_OK))
        bad_usage("cannot write " + csv + "; choose another place with CSV=");
    vector<Source> sources;
    for (const string &file : files_under(folder, ".cu", 8)) {
        Source source = source_at(file, choices.ops.empty() ? "" : choices.ops[0]);
        for (Entry &entry : source.entries)
            if (!choices.ops.empty() && !has(choices.ops, entry.op))
                entry.decide(SKIPPED, "is no version of " + join(choices.ops, " or "));
        sources.push_back(source);
    }
    if (sources.empty()) bad_usage("DIR=" + folder + " holds no .cu file; unpack the submissions there");
    if (!choices.shapes.empty() && choices.ops.size() != 1) bad_usage("SHAPE= fits one op; name it with OP=");
    for (const string &op : choices.ops) choices.cases(op, SMALL);

    printf("Checking %zu files on %s\n", sources.size(), choices.gpu ? "the host and the GPU" : "the host (no GPU)");
    Judge judge(choices);
    judge.check(sources);
    if (choices.gpu) time_with_rivals(judge, choices, sources, false);
    Judge::conclude(sources);
    Words rows(sources.size());
    in_parallel(sources.size(), [&](size_t i) {
        for (const Entry &entry : sources[i].entries)
            rows[i] +=
                csv_line(Words{entry.file.substr(folder.size() + 1), entry.op, entry.name, entry.result, entry.reason,
                               std::to_string(entry.cases_passed), join(entry.layouts), join(entry.precisions)} +
                         count_cells(choices, sources[i], entry) + speed_cells(entry));
    });
    write_file(
        csv,
        csv_line(split(
            "file op name verdict reason cases_passed layouts precisions counted_shape global_load_sectors "
            "global_store_sectors shared_load_wavefronts shared_store_wavefronts bank_conflicts idle_lanes_percent "
            "largest_loss timed_shape us percent")) +
            join(rows, ""));

    for (const Source &source : sources)
        for (const Entry &entry : source.entries)
            printf("%-40s %-16s %s\n", entry.file.substr(folder.size() + 1).c_str(),
                   replace(entry.result, "_", " ").c_str(),
                   entry.reason.substr(0, std::min<size_t>(entry.reason.find('\n'), 100)).c_str());
    if (!have_nvcc()) printf("Note: %s.\n", WITHOUT_NVCC);
    printf("%s. Wrote %s\n", count_results(entries_of(sources)).c_str(), csv.c_str());
    if (!choices.json.empty())
        write_file(choices.json, json::object({{"ok", "true"},
                                               {"device", json::text(judge.device)},
                                               {"versions", entries_json(entries_of(sources))}}) +
                                     "\n");
    return 0;
}

#endif
