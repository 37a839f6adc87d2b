// What a run prints: the banner, a line an epoch, the progress bar, the result, and the same as JSON and CSV.
#ifndef MLPC_OUTPUT_H
#define MLPC_OUTPUT_H

#include "run.h"

// Prints for people. When standard output is for predictions, this goes to standard error; with --json, nowhere.
__attribute__((format(printf, 2, 3))) static inline void say(const Options *options, const char *format, ...) {
    if (options->json) return;
    FILE *out = options->predict ? stderr : stdout;
    va_list arguments;
    va_start(arguments, format);
    vfprintf(out, format, arguments);
    va_end(arguments);
    fflush(out);
}

static inline const char *scored_set(const Options *options) { return options->settings.val ? "validation" : "test"; }
static inline double accuracy_of(Score score) { return (double)score.correct / score.total; }

static inline void print_banner(const Run *run) {
    const Options *o = &run->options;
    const Data *data = &run->inputs->data;
    const Shape *shape = &run->model.shape;
    const Images *images = data->train.count ? &data->train : &data->test;
    say(o, "device    %s\nengine    %s, %s%s%s\n", run->device, run->engine, run->precision, run->note[0] ? ": " : "",
        run->note);
    if (images->count) {
        say(o, "data      %s: ", o->data);
        if (data->train.count) say(o, "%d training and ", data->train.count);
        say(o, "%d %s images of %dx%d%s, %d classes\n", data->test.count, scored_set(o), images->height, images->width,
            in_colour(images->channels), data->classes);
    }
    say(o, "network   %d", shape->width[0]);
    for (int l = 1; l <= shape->layers; l++) say(o, "-%d", shape->width[l]);
    say(o, ", %lld parameters", count_parameters(shape));
    if (o->settings.basis) say(o, ", on cosine coefficients");
    if (o->load) say(o, ", from %s", o->load);
    if (o->resume) say(o, ", from %s at step %d", o->resume, run->progress.step);
    say(o, "\n");
    if (!run->total_steps) return;
    char settings[MAX_LINE];
    format_settings(settings, o);
    const char *second = strstr(settings, " --warmup"), *third = strstr(settings, " --augment");
    say(o, "settings  %.*s\n         %.*s\n         %s", (int)(second - settings), settings, (int)(third - second),
        second, third);
    if (o->steps != UNSET) say(o, " --steps %d", o->steps);
    say(o, "\n");
    if (o->sweeps.count) say(o, "sweep    ");
    for (int i = 0; i < o->sweeps.count; i++) say(o, " %s%s", o->sweeps.text[i], i + 1 < o->sweeps.count ? "" : "\n");
}

// ---- While training ----

// A sweep prints only its results.
static inline void begin_report(Run *run) {
    const Options *o = &run->options;
    if (o->sweeps.count) return;
    if (o->log) {
        bool is_free = !run->inputs->keep.log || move_aside(o->log);
        run->log = is_free ? fopen(o->log, o->resume ? "a" : "w") : NULL;
        if (!run->log)
            fail("cannot write %s: %s; name a file in a folder that you can write to", o->log, strerror(errno));
        fseek(run->log, 0, SEEK_END);
        if (ftell(run->log) <= 0) fputs(LOG_HEADER, run->log);
    }
    print_banner(run);
    if (is_finished(run)) return;
    say(o, "\nepoch     steps  train loss  %4s loss  accuracy    train time\n", o->settings.val ? "val" : "test");
}

static inline void erase_progress_bar(Run *run) {
    if (run->bar_drawn_ms > 0) fputs("\r\033[K", stderr);
    run->bar_drawn_ms = 0;
}

// Only in a terminal, and only once a run has taken long enough to be waited for.
static inline void draw_progress_bar(Run *run) {
    double now = clock_ms(), elapsed = now - run->started_ms;
    if (elapsed < 300 || now - run->bar_drawn_ms < 100 || run->options.sweeps.count || is_finished(run)) return;
    if (!isatty(STDERR_FILENO)) return;
    int first = run->inputs->start.progress.step, step = run->progress.step;
    int filled = (int)(30.0 * step / run->last_step);
    fprintf(stderr, "\r[%.*s%*s] step %d of %d, loss %.4f, %.0f s left\033[K", filled,
            "==============================", 30 - filled, "", step, run->last_step, train_loss(run),
            1e-3 * elapsed * (run->last_step - step) / (step - first));
    run->bar_drawn_ms = now;
}

// Whether anybody will see a line for the steps just trained. The line needs an evaluation, which takes time.
static inline bool epoch_line_is_due(const Run *run) {
    bool wanted = run->log || !(run->options.json || run->options.sweeps.count);
    return wanted && !run->diverged && (at_epoch_end(run) || run->progress.step == run->last_step);
}

static inline void report_epoch(Run *run) {
    const Score *score = &run->score;
    const Progress *p = &run->progress;
    double test_loss = score->loss_sum / score->total;
    erase_progress_bar(run);
    say(&run->options, "%5d %9d %11.4f ", current_epoch(run), p->step, train_loss(run));
    if (score->total) say(&run->options, "%10.4f %7.2f %%", test_loss, 100 * accuracy_of(*score));
    else say(&run->options, "%10s %9s", "-", "-");
    say(&run->options, " %10.2f ms\n", p->train_ms);
    if (!run->log) return;
    fprintf(run->log, "%d,%d,%.7g,", current_epoch(run), p->step, train_loss(run));
    if (score->total) fprintf(run->log, "%.7g,%.7g", test_loss, accuracy_of(*score));
    else fputc(',', run->log);
    fprintf(run->log, ",%.4f\n", p->train_ms);
    if (fflush(run->log)) { // the training is worth more than its log, so it goes on
        fprintf(stderr, "warning: cannot write %s: %s; the log ends here\n", run->options.log, strerror(errno));
        fclose(run->log);
        run->log = NULL;
    }
}

// ---- The result ----

static inline void print_json_text(const char *key, const char *text) {
    printf(", \"%s\": \"", key);
    for (; *text; text++)
        if (*text == '"' || *text == '\\' || (unsigned char)*text < ' ') printf("\\u%04x", (unsigned)*text);
        else putchar(*text);
    putchar('"');
}

static inline void print_json_number(const char *key, double value) { // JSON has no NaN: it becomes null
    if (isfinite(value)) printf(", \"%s\": %.10g", key, value);
    else printf(", \"%s\": null", key);
}

// Two runs that print the same hash ended with the same bits.
static inline uint64_t hash_parameters(const Model *model) {
    uint64_t hash = 0, pair;
    for (int i = 0; i < model->shape.size; i += 2) {
        memcpy(&pair, model->params + i, sizeof pair);
        hash = random_bits(hash, pair);
    }
    return hash;
}

static inline void print_json(const Run *run) {
    const Options *o = &run->options;
    bool scored = run->score.total && !run->diverged;
    printf("{\"steps\": %d, \"diverged\": %s", run->progress.step, run->diverged ? "true" : "false");
    print_json_number("test_correct", scored ? (double)run->score.correct : NAN);
    print_json_number("test_total", scored ? (double)run->score.total : NAN);
    print_json_number("test_accuracy", scored ? accuracy_of(run->score) : NAN);
    print_json_number("test_loss", scored ? run->score.loss_sum / run->score.total : NAN);
    print_json_text("scored_on", scored_set(o));
    print_json_number("train_loss", train_loss(run));
    print_json_number("train_ms", run->progress.train_ms);
    print_json_number("us_per_step", 1e3 * run->progress.train_ms / run->progress.step);
    print_json_number("process_ms", clock_ms() - run->inputs->started_ms);
    char hash[17];
    snprintf(hash, sizeof hash, "%016llx", (unsigned long long)hash_parameters(&run->model));
    print_json_text("weights_hash", hash);
    print_json_text("device", run->device);
    print_json_text("engine", run->engine);
    print_json_text("engine_note", run->note);
    print_json_text("precision", run->precision);
    print_json_text("data", o->data);
    for (const Flag *flag = FLAGS; is_setting(flag); flag++) {
        char key[MAX_LINE] = "", value[MAX_LINE] = "";
        for (int i = 0; flag->name[i]; i++) key[i] = (char)(flag->name[i] == '-' ? '_' : flag->name[i]);
        append_value(value, o, flag);
        if (flag->kind == CHOICE) print_json_text(key, value);
        else printf(flag->kind == WIDTHS ? ", \"%s\": [%s]" : ", \"%s\": %s", key, value);
    }
    puts("}");
}

static inline void print_prediction(int index, int predicted, float probability) {
    if (index == 0) puts("index,class,probability");
    printf("%d,%d,%.6f\n", index, predicted, (double)probability);
}

// Adds one image, given the network's probabilities for it. An image without a label has its prediction printed.
static inline void score_image(Score *score, const Images *images, int index, const float *probs, int classes) {
    int best = argmax(probs, classes);
    if (images->labels) score->correct += best == images->labels[index];
    else print_prediction(index, best, probs[best]);
}

static inline void report_result(Run *run) {
    const Options *o = &run->options;
    const Score *score = &run->score;
    const Progress *p = &run->progress;
    erase_progress_bar(run);
    if (run->log) fclose(run->log);
    if (run->diverged)
        fail("training diverged by step %d: the loss or the weights are no longer finite; use a lower --lr than %g",
             p->step, o->settings.lr);
    if (o->json) print_json(run);
    say(o, "\n");
    if (score->total)
        say(o, "%d / %d %s images correct (%.2f %%)\n", score->correct, score->total, scored_set(o),
            100 * accuracy_of(*score));
    if (p->step) say(o, "training %.2f ms (%.2f us a step), ", p->train_ms, 1e3 * p->train_ms / p->step);
    say(o, "whole process %.2f s\n", 1e-3 * (clock_ms() - run->inputs->started_ms));
    if (o->save) say(o, "saved the model in %s\n", o->save);
    // Too high a rate kills every ReLU and leaves a finite loss, so nothing else would warn of it.
    int classes = classes_of(&run->model.shape);
    if (p->step && score->total && classes > 1 && accuracy_of(*score) < fmin(2.5 / classes, 0.15 + 1.0 / classes))
        fprintf(stderr,
                "warning: that is near chance (%.1f %%); try another --lr than %g (most often a lower one), or more "
                "steps\n",
                100.0 / classes, o->settings.lr);
}

static inline void check_standard_output(void) {
    if (fflush(stdout) || ferror(stdout)) fail("cannot write the output: %s; free some space", strerror(errno));
}

#endif
