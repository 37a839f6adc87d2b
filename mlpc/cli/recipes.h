// --recipe: named sets of flags, each tuned on held-out training images to reach an accuracy soonest.
// docs/performance.md has what they reach. defaults.h fits one to other flags and other data.
#ifndef MLPC_CLI_RECIPES_H
#define MLPC_CLI_RECIPES_H

#include "../base.h"

typedef struct {
    const char *name, *flags;
} Recipe;

// clang-format off
static const Recipe RECIPES[] = {
    {"98", "--basis 95 --hidden 159 --batch 512 --epochs 2 --focus 1 --optimizer adam --lr 0.09 --warmup 45 "
           "--label-smoothing 0.25"},
    {"99", "--basis 95 --hidden 1280 --batch 384 --epochs 6 --focus 1 --optimizer adamw --lr 0.025 --warmup 65 "
           "--weight-decay 0.015 --label-smoothing 0.2 --augment affine --distortion 1.7 --fade 0.3 --sharpen 0.3"},
    {"99.5", "--basis 192 --hidden 1024,512 --batch 1536 --epochs 70 --focus 1 --optimizer adamw --lr 0.006 "
             "--warmup 200 --weight-decay 0.1 --augment elastic --distortion 1.3 --fade 0.85 --sharpen 0.6"},
    {"best", "--basis 256 --hidden 2048,1024,512 --batch 2048 --epochs 820 --focus 1 --optimizer adamw --lr 0.0027 "
             "--warmup 300 --weight-decay 0.1 --augment elastic --distortion 1.8 --fade 0.85 --sharpen 0.6"},
};
// clang-format on

static inline const char *recipe_flags(const char *name) {
    char names[MAX_LINE] = "";
    for (int i = 0; i < COUNT_OF(RECIPES); i++) {
        if (!strcmp(RECIPES[i].name, name)) return RECIPES[i].flags;
        append(names, sizeof names, "%s%s", i ? "|" : "", RECIPES[i].name);
    }
    fail_usage("--recipe takes %s, not '%s'", names, name);
}

#endif
