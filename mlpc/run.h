// The bookkeeping around training that both trainers share: opening a command's files, planning a run from them, and
// deciding when to stop and when to write a checkpoint.
#ifndef MLPC_RUN_H
#define MLPC_RUN_H

#include "basis.h"
#include "defaults.h"
#include "model_file.h"
#include "overwrite.h"

#include <signal.h>

// ---- What a command reads ----

typedef struct {
    Options options;
    Data data;
    Images unlabelled; // of --predict
    Checkpoint start;  // of --resume; for --load, its model; otherwise start.model.params is NULL
    Keep keep;
    double started_ms;
} Inputs;

static inline int moment_count(const Settings *settings) {
    return settings->optimizer >= ADAM ? 2 : settings->optimizer == MOMENTUM;
}

static inline int input_width(const Settings *settings, const Images *images) {
    return settings->basis ? settings->basis * images->channels : image_size(images);
}

// A resumed run keeps its settings. Flags may repeat them, but not change them.
static inline void adopt_checkpoint(Options *options, const Checkpoint *checkpoint) {
    Options stored = default_options();
    const Model *model = &checkpoint->model;
    if (!adopt_settings(&stored, checkpoint->settings) || !was_given(&stored, "lr") ||
        moment_count(&stored.settings) != (model->moments[0] != NULL) + (model->moments[1] != NULL))
        fail("%s is damaged: its settings cannot be used; use an earlier checkpoint", options->resume);
    if (stored.settings.activation != model->activation)
        fail("%s is damaged: it names two activations; use an earlier checkpoint", options->resume);
    adopt_settings(options, checkpoint->settings);
    for (const Flag *flag = FLAGS; is_setting(flag); flag++) {
        char theirs[MAX_LINE] = "", ours[MAX_LINE] = "";
        append_value(theirs, &stored, flag);
        append_value(ours, options, flag);
        if (strcmp(theirs, ours) != 0)
            fail_usage("%s was trained with --%s %s, not %s; drop %s, or use --save and --load to change it",
                       options->resume, flag->name, theirs, ours,
                       options->recipe ? "--recipe and the flag" : "the flag");
    }
}

static inline const char *trainer_name(const Options *options) { return options->gpu ? "cuda" : "cpu"; }

// The trainer that wrote a checkpoint goes on with the same engine and precision, unless flags choose others.
static inline void adopt_engine(Options *options, const Checkpoint *checkpoint) {
    if (strcmp(checkpoint->trainer, trainer_name(options)) != 0) return;
    bool ruled_out = !strcmp(checkpoint->engine, "resident") && (options->precision != UNSET || options->kernels.count);
    if (options->engine == UNSET && !ruled_out) options->engine = find_choice(flag_named("engine"), checkpoint->engine);
    if (options->precision == UNSET && options->gpu)
        options->precision = find_choice(flag_named("precision"), checkpoint->precision);
}

static inline void adopt_network(Options *options, const Model *model, const char *path) {
    const Shape *shape = &model->shape;
    if (model->activation != UNSET && !was_given(options, "activation"))
        options->settings.activation = model->activation;
    Widths hidden = {shape->layers - 1, {0}};
    memcpy(hidden.width, shape->width + 1, (size_t)hidden.count * sizeof(int));
    if (was_given(options, "hidden") && memcmp(&hidden, &options->settings.hidden, sizeof hidden) != 0)
        fail_usage("%s has other layers than --hidden or --recipe asks for; drop the flag to use the file's", path);
    options->settings.hidden = hidden;
}

// An image stored as one long row fits any shape of its size.
static inline void check_image_size(const Images *images, int inputs, const Card *card, const char *path) {
    if (!images->count) return;
    if (image_size(images) != inputs)
        fail("%s has images of %dx%d%s, but the network takes %d pixels; use images of the size it is trained on", path,
             images->height, images->width, in_colour(images->channels), inputs);
    if (min_int(images->height, images->width) > 1 && min_int(card->height, card->width) > 1 &&
        !has_shape(images, card))
        fail("%s has images of %dx%d%s, but the network is trained on %dx%d%s; use images of that shape", path,
             images->height, images->width, in_colour(images->channels), card->height, card->width,
             in_colour(card->channels));
}

// What a saved model will say of itself: what the loaded one said, brought up to date by the data.
static inline void update_card(Card *card, const Card *data, bool training) {
    if (!card->classes[0]) memcpy(card->classes, data->classes, sizeof card->classes);
    if (card->channels && !training) return;
    card->channels = data->channels, card->height = data->height, card->width = data->width;
    memcpy(card->preparation, data->preparation, sizeof card->preparation);
}

// A trained model's loss and gradients are differences of nearly equal numbers, and mostly rounding. So --check gives
// every image a wrong label, which makes them large for any model.
static inline void mislabel(Images *images, int classes) {
    for (int i = 0; i < images->count && classes > 1; i++)
        images->labels[i] = (uint8_t)((images->labels[i] + 1 + random_bits(RANDOM_CHECK, i) % (classes - 1)) % classes);
}

static inline void open_inputs(Inputs *in, const Options *given, double started_ms) {
    memset(in, 0, sizeof *in);
    in->options = *given;
    in->started_ms = started_ms;
    Options *o = &in->options;
    const Model *model = &in->start.model;
    const char *model_path = o->load ? o->load : o->resume;
    Card *card = &in->start.card;
    in->keep = check_outputs(o);
    if (o->load) in->start = load_model(o->load, o->layers);
    if (o->normalize) {
        if (model->activation != UNSET)
            fprintf(stderr, "warning: %s is from --save, so it should need no --normalize\n", o->load);
        Normalization normalization = parse_normalization(o->normalize);
        fold_normalization(&in->start.model, &normalization);
    }
    if (o->resume) in->start = load_checkpoint(o->resume);
    if (o->resume) adopt_checkpoint(o, &in->start);
    if (o->resume) adopt_engine(o, &in->start);
    if (model_path) adopt_network(o, model, model_path);

    bool training =
        !o->load || o->settings.epochs || o->settings.val || o->check || o->profile || o->checkpoint || o->sweeps.count;
    if (training || !o->predict) in->data = load_data(o->data, o->settings.val, training);
    if (o->predict) in->unlabelled = read_images(o->predict);

    bool takes_pixels = o->load || (o->resume && !o->settings.basis);
    int inputs = takes_pixels ? model->shape.width[0] : image_size(&in->data.train);
    check_image_size(&in->data.train, inputs, card, o->data);
    check_image_size(&in->data.test, inputs, card, o->data);
    if (o->load || (o->resume && in->start.fingerprint != in->data.fingerprint))
        match_classes(&in->data, o->data, card, classes_of(&model->shape));
    update_card(card, &in->data.card, o->settings.epochs > 0);
    check_image_size(&in->unlabelled, inputs, card, o->predict);
    if (model_path && in->data.classes > classes_of(&model->shape))
        fail("%s has %d classes, but %s tells only %d apart; use the data it was trained on", o->data, in->data.classes,
             model_path, classes_of(&model->shape));
    if (o->resume && in->start.fingerprint != in->data.fingerprint)
        fail("%s was trained on other images than those in %s; name them with --data", o->resume, o->data);
    if (o->resume && model->shape.width[0] != input_width(&o->settings, &in->data.train))
        fail("%s is damaged: its first layer does not fit its --basis; use an earlier checkpoint", o->resume);
    if (o->check) mislabel(&in->data.train, in->data.classes);
}

static inline void close_inputs(Inputs *in) {
    free_images(&in->data.train);
    free_images(&in->data.test);
    free_images(&in->unlabelled);
    free_model(&in->start.model);
}

// ---- One run ----

typedef struct {
    int correct, total;
    double loss_sum;
} Score;

typedef struct {
    const Inputs *inputs;
    Options options; // the command's, with a sweep's values and the learning rate filled in
    Model model;
    // With --basis: the trainer's own copy of it, so many images of these inputs for its statistics, and at the end the
    // model on pixels.
    Basis basis;
    const Inputs *sampled;
    int sample_size;
    Model folded;
    Progress progress;
    int epoch_steps, total_steps, last_step;
    Score score;
    bool diverged, wrote_checkpoint;
    char device[256], note[MAX_LINE]; // the note says how the engine runs, or why it was chosen
    const char *engine, *precision;
    double tolerance; // the relative error that this precision may leave in a step
    FILE *log;
    double started_ms, bar_drawn_ms, checkpoint_ms, checkpoint_cost_ms;
} Run;

static inline int pixel_count(const Run *run) {
    return run->options.settings.basis ? image_size(&run->inputs->data.train) : run->model.shape.width[0];
}

// The most numbers that one image has at any point on its way through the network.
static inline int widest_row(const Run *run) { return max_int(widest(&run->model.shape), pixel_count(run)); }

// Sizes and limits only: nothing is allocated.
static inline Run plan_run(const Inputs *in, const Options *options) {
    Run run;
    memset(&run, 0, sizeof run);
    run.inputs = run.sampled = in;
    run.sample_size = min_int(1024, in->data.train.count);
    run.options = *options;
    run.progress = in->start.progress;
    settle_defaults(&run.options, &in->data);
    const Settings *settings = &run.options.settings;
    if (in->start.model.params && in->start.model.activation != UNSET &&
        in->start.model.activation != settings->activation)
        fail_usage("%s has another activation than --activation asks for; drop the flag to use the file's",
                   options->load);
    run.model.activation = settings->activation;
    run.model.shape = in->start.model.params
                          ? in->start.model.shape
                          : make_shape(input_width(settings, &in->data.train), &settings->hidden, in->data.classes);
    if (settings->basis)
        make_shape(image_size(&in->data.train), &settings->hidden, in->data.classes); // folded, it must fit too
    if ((long long)settings->batch * widest_row(&run) > 1 << 28)
        fail_usage("--batch times the widest layer is over %d; use a smaller batch", 1 << 28);
    run.epoch_steps = max_int(1, ceil_div(in->data.train.count, settings->batch));
    if ((long long)run.epoch_steps * settings->epochs > 2000000000)
        fail_usage("that is over 2,000,000,000 steps; use fewer --epochs or a larger --batch");
    run.total_steps = run.epoch_steps * settings->epochs;
    run.last_step = options->steps == UNSET ? run.total_steps : min_int(options->steps, run.total_steps);
    if (run.progress.step > run.last_step)
        fail_usage("%s is already at step %d; raise --steps or drop it", options->resume, run.progress.step);
    return run;
}

// Gives the run a model of its own: a copy of the one loaded, or zeros. Returns whether it was loaded.
static inline bool allocate_model(Run *run) {
    const Model *start = &run->inputs->start.model;
    Model *model = &run->model;
    if (start->params) *model = copy_parameters(start);
    else model->params = allocate_aligned(model->shape.size);
    model->activation = run->options.settings.activation;
    for (int m = 0; m < moment_count(&run->options.settings); m++) {
        model->moments[m] = ALLOCATE(float, model->shape.size);
        if (start->moments[m]) memcpy(model->moments[m], start->moments[m], (size_t)model->shape.size * sizeof(float));
    }
    // A model that is only evaluated stays as the file has it, to the bit.
    if (!start->params) model->mean = run->inputs->data.mean;
    else if (run->options.load && run->total_steps) change_mean(model, run->inputs->data.mean);
    return start->params != NULL;
}

static inline bool at_epoch_end(const Run *run) { return run->progress.step % run->epoch_steps == 0; }
static inline int current_epoch(const Run *run) { return ceil_div(run->progress.step, run->epoch_steps); }
static inline double train_loss(const Run *run) { return run->progress.loss_sum / run->progress.loss_count; }

// How many steps to train before coming up again: at most `most`, and never past the end of an epoch or of the run.
static inline int steps_ahead(const Run *run, int most) {
    int step = run->progress.step;
    return min_int(most, min_int(run->epoch_steps - step % run->epoch_steps, run->last_step - step));
}

// Records `steps` more steps, all in one epoch, and the loss of each image in them.
static inline void advance(Run *run, int steps, const float *losses, double ms) {
    Progress *progress = &run->progress;
    int batch = run->options.settings.batch, first = progress->step % run->epoch_steps * batch;
    int images = min_int(steps * batch, run->inputs->data.train.count - first);
    if (first == 0) progress->loss_sum = progress->loss_count = 0;
    for (int i = 0; i < images; i++) progress->loss_sum += losses[i];
    progress->loss_count += images;
    progress->step += steps;
    progress->train_ms += ms;
    run->diverged |= !isfinite(progress->loss_sum);
}

// ---- Stopping, and checkpoints ----

static volatile sig_atomic_t stop_signal;
static inline void note_signal(int signal_number) { stop_signal = signal_number; }

static inline void start_clock_and_signals(Run *run) {
    run->started_ms = run->checkpoint_ms = clock_ms();
    if (!run->options.checkpoint) return;
    signal(SIGINT, note_signal);
    signal(SIGTERM, note_signal);
}

static inline bool was_interrupted(const Run *run) { return stop_signal && run->progress.step < run->last_step; }

static inline bool needs_folding(const Run *run) { return run->basis.count && !run->diverged && !was_interrupted(run); }

static inline bool is_finished(const Run *run) {
    return run->progress.step >= run->last_step || run->diverged || stop_signal;
}

// After each epoch, unless that would spend over a tenth of the time on writing; and at least every ten seconds.
static inline bool checkpoint_is_due(const Run *run) {
    double waited_ms = clock_ms() - run->checkpoint_ms;
    return run->options.checkpoint && !is_finished(run) &&
           waited_ms > (at_epoch_end(run) ? 10 * run->checkpoint_cost_ms : 10000);
}

// A diverged run keeps its last good checkpoint.
static inline void write_checkpoint(Run *run) {
    run->diverged |= !all_finite(run->model.params, run->model.shape.size);
    if (!run->options.checkpoint || run->diverged) return;
    double began_ms = clock_ms();
    const Options *o = &run->options;
    const Settings *settings = &o->settings;
    Checkpoint c;
    memset(&c, 0, sizeof c);
    c.model = run->model, c.card = run->inputs->start.card, c.progress = run->progress;
    c.fingerprint = run->inputs->data.fingerprint;
    c.version = settings->dropout > 0 || settings->optimizer == ADAM || settings->basis ? 2 : 1;
    c.finished = run->progress.step == run->total_steps;
    format_settings(c.settings, o);
    append(c.trainer, sizeof c.trainer, "%s", trainer_name(o));
    if (o->engine != UNSET) append_choice(c.engine, sizeof c.engine, flag_named("engine"), o->engine);
    if (o->precision != UNSET) append_choice(c.precision, sizeof c.precision, flag_named("precision"), o->precision);
    save_checkpoint(o->checkpoint, &c, run->inputs->keep.checkpoint && !run->wrote_checkpoint);
    run->wrote_checkpoint = true;
    run->checkpoint_ms = clock_ms();
    run->checkpoint_cost_ms = run->checkpoint_ms - began_ms;
}

// Prints " --name value" to standard error, quoted for a shell.
static inline void print_flag(const char *name, const char *value) {
    static const char PLAIN[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_./=,+-";
    const char *quote = value[strspn(value, PLAIN)] ? "'" : "";
    fprintf(stderr, " --%s%s%s", name, strncmp(value, "--", 2) ? " " : "=", quote);
    for (; *value; value++)
        if (*value == '\'') fputs("'\\''", stderr);
        else fputc(*value, stderr);
    fputs(quote, stderr);
}

// The flags that finish an interrupted command: those that its checkpoint does not hold.
static inline void print_resume_flags(const Options *o) {
    const char *flags[][2] = {{"resume", o->checkpoint}, {"checkpoint", o->checkpoint},
                              {"save", o->save},         {"log", o->log},
                              {"predict", o->predict},   {"data", was_typed(o, "data") ? o->data : NULL}};
    for (int i = 0; i < COUNT_OF(flags); i++)
        if (flags[i][1]) print_flag(flags[i][0], flags[i][1]);
    for (int i = 0; i < o->kernels.count; i++) print_flag("kernel", o->kernels.text[i]);
    if (o->steps != UNSET) fprintf(stderr, " --steps %d", o->steps);
    fputs(o->json ? " --json\n" : "\n", stderr);
}

// Writes the files that the flags ask for, once run->model is final. An interrupted program ends here, by its signal.
static inline void write_results(Run *run) {
    write_checkpoint(run);
    if (run->diverged) return;
    if (was_interrupted(run)) {
        fflush(stdout);
        fprintf(stderr, "\nstopped at step %d; go on with", run->progress.step);
        print_resume_flags(&run->options);
        signal(stop_signal, SIG_DFL);
        raise(stop_signal);
    }
    const Inputs *in = run->inputs;
    char last_epoch[sizeof in->start.last_epoch];
    if (run->progress.step) snprintf(last_epoch, sizeof last_epoch, "%d,%.7g", run->progress.step, train_loss(run));
    else memcpy(last_epoch, in->start.last_epoch, sizeof last_epoch);
    const Model *model = run->basis.count ? &run->folded : &run->model;
    if (run->options.save) save_model(run->options.save, model, &in->start.card, last_epoch, in->keep.save);
}

static inline void free_run(Run *run) {
    free_model(&run->model);
    free_model(&run->folded);
}

#endif
