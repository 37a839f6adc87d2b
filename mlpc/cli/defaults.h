// Settings that depend on other settings: the default learning rate, a changed recipe, and flags that would do nothing.
#ifndef MLPC_DEFAULTS_H
#define MLPC_DEFAULTS_H

#include "../data/data.h"
#include "../data/focus.h"
#include "flags.h"
#include "recipes.h"

enum { LOADED_SLOWDOWN = 20 };

// Steady SGD needs a rate below about 1 / curvature. The curvature grows with the squared norm of an input (75 on
// MNIST) and with the depth, and a small batch adds noise. Layers of tanh pass on more of a change than ReLU's, and
// once plain SGD has driven them into saturation they stay there.
static inline double default_learning_rate(const Settings *settings, const Data *data) {
    Optimizer optimizer = optimizer_of(settings);
    double easy_layers = settings->activation == ACT_TANH && settings->optimizer == SGD ? 1 : 2;
    double rate = optimizer.rate * fmin(1, easy_layers / settings->hidden.count);
    if (optimizer.stride != BY_GRADIENT) return rate;
    return rate * fmin(1, settings->batch / 32.0) * (settings->basis ? 1 : 75 / fmax(75, data->squared_norm));
}

// So that the banner's figure is short, and the whole value.
static inline double three_digits(double value) {
    char text[32];
    snprintf(text, sizeof text, "%.3g", value);
    return strtod(text, NULL);
}

// A recipe counts on so many steps. On a small set its batch shrinks with the images, so that the steps stay many, and
// its warm-up with the steps that are left.
static inline void shrink_recipe(Options *options, const Settings *recipe, int images) {
    enum { ENOUGH_IMAGES = 30000, SMALLEST_BATCH = 8 };
    Settings *settings = &options->settings;
    if (!was_typed(options, "batch") && images < ENOUGH_IMAGES)
        settings->batch =
            round_up(max_int(1, (int)((long long)recipe->batch * images / ENOUGH_IMAGES)), SMALLEST_BATCH);
    double share =
        (double)images / settings->batch * settings->epochs / ((double)ENOUGH_IMAGES / recipe->batch * recipe->epochs);
    if (!was_typed(options, "warmup") && share < 1) settings->warmup = (int)(recipe->warmup * share);
}

// A recipe has the highest rate that its layers and batch allow. So the rate falls with the depth as the default does,
// and with the square root of the batch. Without its basis, or to an optimizer with another stride, it means something
// else, and so does the weight decay to any other optimizer: then the defaults return.
static inline void adapt_recipe(Options *options, const Data *data) {
    Options recipe = default_options();
    adopt_settings(&recipe, recipe_flags(options->recipe));
    Settings *settings = &options->settings;
    shrink_recipe(options, &recipe.settings, data->train.count);
    bool same = settings->optimizer == recipe.settings.optimizer;
    double by_depth = fmin(1, default_learning_rate(settings, data) / default_learning_rate(&recipe.settings, data));
    double by_batch = fmin(1, sqrt((double)settings->batch / recipe.settings.batch));
    bool rate_holds = optimizer_of(settings).stride == optimizer_of(&recipe.settings).stride &&
                      (settings->basis || !recipe.settings.basis);
    if (!was_typed(options, "lr"))
        settings->lr = rate_holds ? three_digits(settings->lr * by_depth * by_batch) : (double)UNSET;
    if (!was_typed(options, "weight-decay") && !same) settings->weight_decay = 0;
}

// A table's rows are stored as images of one row. Their neighbouring columns need not be alike, as a picture's are.
static inline bool is_table(const Card *card) { return min_int(card->height, card->width) == 1; }

// A recipe's distortions give way to a table.
static inline void settle_augment(Options *options, const Card *card) {
    if (options->settings.augment == NO_AUGMENT || !is_table(card)) return;
    if (was_typed(options, "augment") || !options->recipe)
        fail_usage("--augment distorts pictures, and these images have a single row or column; drop it, or convert "
                   "them with their height and width");
    options->settings.augment = NO_AUGMENT;
}

// A recipe's basis gives way to small images, to a table and to a loaded model. One that was asked
// for must fit.
static inline void settle_basis(Options *options, const Card *card) {
    int *basis = &options->settings.basis, most = options->load ? 0 : card->height * card->width;
    if (*basis && is_table(card) && !was_typed(options, "basis")) *basis = 0;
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
    settle_augment(options, &data->card);
    settle_basis(options, &data->card);
    if (options->settings.epochs < 2 && !was_typed(options, "focus")) options->settings.focus = 0; // a recipe's
    if (options->settings.focus && data->train.count > MOST_FOCUS_IMAGES)
        fail_usage("--focus takes up to %d training images; use --focus 0", MOST_FOCUS_IMAGES);
    if (options->recipe) adapt_recipe(options, data);
    if (options->settings.lr == UNSET)
        options->settings.lr = three_digits(default_learning_rate(&options->settings, data));
    // A rate that suits fresh weights would scatter what a loaded model has learnt.
    if (options->load && !was_typed(options, "lr"))
        options->settings.lr = three_digits(options->settings.lr / LOADED_SLOWDOWN);
    FOR_EACH_FLAG(flag, NEEDS_AUGMENT) // a recipe's
        if (options->settings.augment == NO_AUGMENT && !was_typed(options, flag->name))
            set_flag(options, flag, flag->preset);
}

// `options` has the most augmentation and epochs of any run. The banner's own line, which spells out `--augment none`
// and every default, is accepted.
static inline void refuse_unused_flags(const Options *options, uint64_t swept) {
    const Settings *settings = &options->settings;
    if (options->resume) return;
    FOR_EACH_FLAG(flag, NEEDS_AUGMENT) {
        if (settings->augment != NO_AUGMENT) break;
        bool spelled_out = was_typed(options, "augment") && is_default(options, flag);
        if ((swept & flag_bit(flag)) || (was_typed(options, flag->name) && !spelled_out))
            fail_usage("--%s does nothing without augmentation; add --augment affine or elastic, or drop it",
                       flag->name);
    }
    if (settings->epochs == 1 && was_typed(options, "fade") && settings->fade > 0)
        fputs("warning: --fade does nothing in a single epoch; add --epochs\n", stderr);
    if (settings->epochs == 1 && was_typed(options, "focus") && settings->focus)
        fail_usage("--focus does nothing in a single epoch; add --epochs, or drop it");
    FOR_EACH_FLAG(flag, NEEDS_TRAINING)
        if (!settings->epochs && !options->check && was_typed(options, flag->name))
            fprintf(stderr, "warning: --%s does nothing without training; add --epochs\n", flag->name);
}

#endif
