// --kernel and --list-kernels: which version of each op a command uses, and at what precision.
#ifndef MLPC_SWAP_CUH
#define MLPC_SWAP_CUH

#include "device.cuh"
#include "ops.cuh"
#include "options.h"

static const char *const DEFAULT_VERSIONS[OPS] = {"fused",   "warp",  "fused",     "bias",
                                                  "columns", "plain", "separable", "bilinear"};

struct Kernels {
    const Version *version[OPS];
    bool swapped[OPS];
    Precision precision;
};

inline void append_precisions(char text[MAX_LINE], const Version *version) {
    for (int p = 0; p < PRECISIONS; p++)
        if (version->flags >> p & 1) append(text, MAX_LINE, " %s", PRECISION_NAMES[p]);
}

inline const Version *parse_kernel(const char *text) {
    size_t length = strcspn(text, "=");
    char choices[MAX_LINE] = "";
    for (int op = 0; op < OPS; op++) {
        if (!text[length] || strlen(OP_NAMES[op]) != length || strncmp(OP_NAMES[op], text, length) != 0) continue;
        if (const Version *version = find_version((Op)op, text + length + 1)) return version;
        for (int i = 0; i < version_count; i++)
            if (versions[i].op == op) append(choices, sizeof choices, " %s", versions[i].name);
        fail_usage("%s has no version '%s'; choose from:%s", OP_NAMES[op], text + length + 1, choices);
    }
    for (int op = 0; op < OPS; op++) append(choices, sizeof choices, " %s", OP_NAMES[op]);
    fail_usage("--kernel takes OP=NAME, not '%s'; the ops are:%s", text, choices);
}

// A swap must take effect. So it turns on the augmentation that uses it, and turns off a fusion that would bypass it.
inline Kernels choose_kernels(Options *options) {
    Kernels k = {};
    for (int op = 0; op < OPS; op++) k.version[op] = find_version((Op)op, DEFAULT_VERSIONS[op]);
    for (int i = 0; i < options->kernels.count; i++) {
        const Version *version = parse_kernel(options->kernels.text[i]);
        if (k.swapped[version->op]) fail_usage("--kernel names %s twice; keep one", OP_NAMES[version->op]);
        k.version[version->op] = version;
        k.swapped[version->op] = true;
    }
    if (options->kernels.count && options->engine == RESIDENT)
        fail_usage("resident is a single kernel, with no ops to swap; drop --engine or --kernel");

    if (k.swapped[SOFTMAX] && !k.swapped[CROSSENTROPY])
        k.version[CROSSENTROPY] = find_version(CROSSENTROPY, "from_probs");
    if (k.swapped[SOFTMAX] && (k.version[CROSSENTROPY]->flags & FUSED))
        fail_usage("crossentropy=%s does its own softmax; drop one of the two swaps", k.version[CROSSENTROPY]->name);

    int needed = k.swapped[BLUR] ? ELASTIC : k.swapped[WARP] ? AFFINE : NO_AUGMENT;
    if (needed && !was_given(options, "augment"))
        set_flag(options, flag_named("augment"), needed == ELASTIC ? "elastic" : "affine");
    if (options->settings.augment < needed)
        fail_usage("%s", needed == ELASTIC ? "only --augment elastic uses blur; drop --augment or the swap"
                                           : "only augmentation uses warp; drop --augment or the swap");

    // Without --precision: fp16, or else the first that the matmul takes.
    unsigned takes = k.version[MATMUL]->flags & TAKES_ALL;
    k.precision = (Precision)(options->precision != UNSET ? options->precision
                              : takes & TAKES_FP16        ? FP16
                                                          : __builtin_ctz(takes));
    return k;
}

inline const char *why_not_here(const Version *version, Precision precision, const Gpu *gpu) {
    bool lacks_wgmma = (version->flags & NEEDS_SM90A) && gpu->arch == 90 && !gpu->has_wgmma;
    return lacks_wgmma ? "needs a build for sm_90a, as `make` does" : why_unavailable(version, precision, gpu->arch);
}

inline void check_kernels_run(const Kernels *k, const Gpu *gpu) {
    for (int op = 0; op < OPS; op++) {
        const char *why = why_not_here(k->version[op], k->precision, gpu);
        char precisions[MAX_LINE] = "";
        append_precisions(precisions, k->version[op]);
        if (why)
            fail("%s=%s cannot run in %s on sm_%d: it %s; choose another --kernel, or --precision from:%s",
                 OP_NAMES[op], k->version[op]->name, PRECISION_NAMES[k->precision], gpu->arch, why, precisions);
    }
}

// The defaults are starred. Without a GPU, it says what each version needs.
inline void list_kernels(const Gpu *gpu) {
    for (const Version *v = versions; v < versions + version_count; v++) {
        char swap[MAX_LINE] = "", remarks[MAX_LINE] = "";
        append(swap, sizeof swap, "%s=%s%s", OP_NAMES[v->op], v->name,
               strcmp(v->name, DEFAULT_VERSIONS[v->op]) ? "" : " *");
        if (v->op == MATMUL) append_precisions(remarks, v);
        if (v->flags & FORWARD_ONLY) append(remarks, sizeof remarks, "; forward only");
        Precision first = (Precision)__builtin_ctz(v->flags);
        const char *why = gpu ? why_not_here(v, first, gpu) : why_unavailable(v, first, 75);
        if (why) append(remarks, sizeof remarks, "%s %s%s", remarks[0] ? ";" : "", gpu ? "unavailable: " : "", why);
        printf("%s%-30s %s", v > versions && v[-1].op != v->op ? "\n" : "", swap, v->summary);
        if (remarks[0]) printf(" (%s)", remarks + 1);
        putchar('\n');
    }
}

#endif
