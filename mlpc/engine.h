// An engine is one way to take a trainer's steps. `plain` is the trainer's own, and fast/ adds others. The first that
// fits a run, and agrees with the plain step, trains it.
#ifndef MLPC_ENGINE_H
#define MLPC_ENGINE_H

#include "trial.h"

struct Engine {
    const char *name;
    const char *(*why_not)(const Run *run);               // why it cannot train this run, or NULL if it can
    void (*start)(Trainer *t);                            // allocates, and notes how it will work; may be NULL
    void (*train)(Trainer *t, int first_step, int count); // steps within one epoch; leaves their losses in the trainer
    // Either of these may be NULL.
    int (*runs_at_once)(const Run *run); // how many such runs of a sweep fit side by side
    void (*profile)(Trainer *t);         // prints where a step's time goes
};

// Adds a remark to the banner's line about the engine.
#define NOTE(run, format, ...) append((run)->note, MAX_LINE, "%s" format, (run)->note[0] ? "; " : "", __VA_ARGS__)

// A list of engines has the fastest first, and ends with plain and NULL.
typedef const Engine *const *Engines;

// Whether a trainer's formulas are ReLU's, for code that has ReLU built in. It tries both signs at many scales.
static inline bool is_relu(float (*activation)(int, float), float (*slope)(int, float), int kind) {
    for (int i = -200; i <= 200; i++) {
        float z = exp2f((float)i / 10);
        if (activation(kind, z) != z || slope(kind, z) != 1 || activation(kind, -z) != 0 || slope(kind, -z) != 0)
            return false;
    }
    return true;
}

// For the banner of the CPU trainer.
static inline void describe_cpu(Run *run) {
    int threads = omp_get_max_threads();
    snprintf(run->device, sizeof run->device, "CPU, %d thread%s", threads, threads > 1 ? "s" : "");
    run->precision = "fp32";
    run->tolerance = 1e-4;
}

// Skips the engines that --engine rules out. One that it names must be there, and must fit.
static inline Engines asked_engine(Engines engines, const Run *run) {
    if (run->options.engine == UNSET) return engines;
    char name[32] = "", names[MAX_LINE] = "";
    append_choice(name, sizeof name, flag_named("engine"), run->options.engine);
    for (; *engines && strcmp((*engines)->name, name) != 0; engines++)
        append(names, sizeof names, " %s", (*engines)->name);
    if (!*engines)
        fail_usage(
            "this program has no engine '%s', only:%s; `make` builds layers and resident into ./train_mlp, and cpu "
            "into ./train_mlp_cpu; `make train_mlp NCCL=1` adds nccl",
            name, names);
    const char *why = (*engines)->why_not(run);
    if (why) fail("%s; drop --engine %s", why, name);
    return engines;
}

// Skips the engines that do not fit, and notes why each does not.
static inline Engines fitting_engine(Engines engines, Run *run) {
    for (const char *why; (why = (*engines)->why_not(run)) != NULL; engines++) {
        if (!engines[1]) fail("%s", why);
        NOTE(run, "%s", why);
    }
    return engines;
}

// Whether the two moved every tensor alike. A tensor that hardly moves, or has few elements, is mostly rounding; so it
// is also allowed a little of the movement of the one that moves most.
static inline bool moved_alike(const Shape *shape, const float *start, const float *got, const float *wanted,
                               double tolerance) {
    Error errors[2 * MAX_LAYERS] = {{0, 0}};
    double most = 0;
    for (int t = 0; t < tensor_count(shape); t++) {
        Tensor tensor = tensor_at(shape, t);
        add_movement(&errors[t], tensor, start, got, wanted);
        errors[t].missed /= tensor.rows * tensor.cols, errors[t].expected /= tensor.rows * tensor.cols;
        most = fmax(most, errors[t].expected);
    }
    for (int t = 0; t < tensor_count(shape); t++)
        if (!(sqrt(errors[t].missed) <= tolerance * (sqrt(errors[t].expected) + 0.03 * sqrt(most)))) return false;
    return true;
}

// An engine calls the trainer's formulas, but it cannot see an edit to the trainer's loops or kernels. So one of its
// steps, on fresh weights and a few images, is compared with one plain step. A real difference shows with any weights.
// The plain engine takes the step too, since that also loads an engine's kernels before any step is timed.
static inline bool agrees_with_plain(const Engine *engine, const Engine *plain, const Run *run, const Callbacks *c) {
    enum { IMAGES = 4, ATTEMPTS = 3 };
    bool agrees = false;
    for (int attempt = 0; attempt < ATTEMPTS && !agrees; attempt++) {
        Trial trial;
        begin_trial(&trial, run, IMAGES, attempt);
        Model *start = &trial.run.model;
        memset(start->params, 0, (size_t)start->shape.size * sizeof(float));
        c->initialize(start, attempt);
        condition_biases(&trial, c, 0.05);
        prepare_optimizer(&trial, 1);
        Stepped got = take_step(&trial, c, engine, NULL);
        trial.run.options.precision = UNSET;
        Stepped wanted = take_step(&trial, c, plain, NULL);
        double tolerance = fmax(got.tolerance, wanted.tolerance);
        agrees = fabs(got.loss - wanted.loss) <= tolerance * (fabs(wanted.loss) + 0.01) &&
                 moved_alike(&start->shape, start->params, got.model.params, wanted.model.params, tolerance);
        free_model(&got.model);
        free_model(&wanted.model);
        end_trial(&trial);
    }
    return agrees;
}

// Picks the run's engine, and notes why it is not a faster one. --check tests an engine that was asked for as it is.
static inline const Engine *choose_engine(Engines all, Run *run, const Callbacks *c) {
    Engines engines = asked_engine(all, run), plain = all;
    while (plain[1]) plain++;
    bool asked = run->options.engine != UNSET,
         untested = !run->total_steps || !run->inputs->data.train.count || (asked && run->options.check);
    if (asked || plain == all) NOTE(run, "%s", asked ? "as asked" : "built without fast/");
    for (;; engines++) {
        engines = fitting_engine(engines, run);
        if (untested || agrees_with_plain(*engines, *plain, run, c) || engines == plain) break;
        if (!strcmp(run->note, "as asked")) run->note[0] = 0;
        NOTE(run, "%s disagrees with the trainer's own step", (*engines)->name);
        fprintf(stderr,
                "warning: the %s engine disagrees with the trainer's own step, perhaps after an edit to either; going "
                "on without it\n",
                (*engines)->name);
    }
    run->engine = (*engines)->name;
    return *engines;
}

#endif
