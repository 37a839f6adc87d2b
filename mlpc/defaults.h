// Settings that depend on other settings: the default learning rate, a changed recipe, and flags that would do nothing.
#ifndef MLPC_DEFAULTS_H
#define MLPC_DEFAULTS_H

#include "data.h"
#include "options.h"

// Steady SGD needs a rate below about 1 / curvature. The curvature grows with the squared norm of an input (75 on
// MNIST) and with the depth, and a small batch adds noise; momentum's steps add up to ten times the rate.
static inline double default_learning_rate(const Settings *settings, const Data *data) {
    double depth = fmin(1, 2.0 / settings->hidden.count);
    if (settings->optimizer >= ADAM) return 0.003 * depth;
    double rate =
        0.8 * depth * fmin(1, settings->batch / 32.0) * (settings->basis ? 1 : 75 / fmax(75, data->squared_norm));
    return settings->optimizer == MOMENTUM ? rate / 10 : rate;
}

// So that the banner's figure is short, and the whole value.
static inline double three_digits(double value) {
    char text[32];
    snprintf(text, sizeof text, "%.3g", value);
    return strtod(text, NULL);
}

// Every recipe uses Adam or AdamW, at the highest rate that its layers and batch allow. So the rate falls with the
// depth as the default does, and with the square root of the batch. With SGD it means something else, and so does the
// weight decay with any other optimizer: then the defaults return.
static inline void adapt_recipe(Options *options, const Data *data) {
    Options recipe = default_options();
    adopt_settings(&recipe, recipe_flags(options->recipe));
    Settings *settings = &options->settings;
    bool same = settings->optimizer == recipe.settings.optimizer;
    double by_depth = fmin(1, default_learning_rate(settings, data) / default_learning_rate(&recipe.settings, data));
    double by_batch = fmin(1, sqrt((double)settings->batch / recipe.settings.batch));
    if (!was_typed(options, "lr"))
        settings->lr = settings->optimizer >= ADAM ? three_digits(settings->lr * by_depth * by_batch) : (double)UNSET;
    if (!was_typed(options, "weight-decay") && !same) settings->weight_decay = 0;
}

static const char *const AUGMENT_FLAGS[] = {"distortion", "fade", "sharpen"};

// A recipe's basis gives way to small images and to a loaded model. One that was asked for must fit.
static inline void settle_basis(Options *options, const Card *card) {
    int *basis = &options->settings.basis, most = options->load ? 0 : card->height * card->width;
    if (*basis <= most) return;
    if (!was_typed(options, "basis")) *basis = most;
    else if (options->load) fail_usage("--basis needs new weights, and --load has weights on pixels; drop one");
    else
        fail_usage("--basis %d is larger than the images, which have %dx%d pixels; use at most %d", *basis,
                   card->height, card->width, most);
}

// A resumed run keeps all that it started with.
static inline void settle_defaults(Options *options, const Data *data) {
    if (options->resume) return;
    settle_basis(options, &data->card);
    if (options->recipe) adapt_recipe(options, data);
    if (options->settings.lr == UNSET)
        options->settings.lr = three_digits(default_learning_rate(&options->settings, data));
    for (int i = 0; i < COUNT_OF(AUGMENT_FLAGS) && options->settings.augment == NO_AUGMENT; i++)
        if (!was_typed(options, AUGMENT_FLAGS[i])) // a recipe's
            set_flag(options, flag_named(AUGMENT_FLAGS[i]), flag_named(AUGMENT_FLAGS[i])->preset);
}

// `options` has the most augmentation and epochs of any run. The banner's own line, which spells out `--augment none`
// and every default, is accepted.
static inline void refuse_unused_flags(const Options *options, uint64_t swept) {
    const Settings *settings = &options->settings;
    if (options->resume) return;
    for (int i = 0; i < COUNT_OF(AUGMENT_FLAGS) && settings->augment == NO_AUGMENT; i++) {
        const Flag *flag = flag_named(AUGMENT_FLAGS[i]);
        bool spelled_out = was_typed(options, "augment") && is_default(options, flag);
        if ((swept & flag_bit(flag)) || (was_typed(options, flag->name) && !spelled_out))
            fail_usage("--%s does nothing without augmentation; add --augment affine or elastic, or drop it",
                       flag->name);
    }
    if (settings->epochs == 1 && was_typed(options, "fade") && settings->fade > 0)
        fputs("warning: --fade does nothing in a single epoch; add --epochs\n", stderr);
    static const char *const TRAINING_FLAGS[] = {"optimizer",    "lr",      "schedule", "warmup",
                                                 "weight-decay", "dropout", "augment",  "basis"};
    for (int i = 0; i < COUNT_OF(TRAINING_FLAGS) && !settings->epochs && !options->check; i++)
        if (was_typed(options, TRAINING_FLAGS[i]))
            fprintf(stderr, "warning: --%s does nothing without training; add --epochs\n", TRAINING_FLAGS[i]);
}

#endif
