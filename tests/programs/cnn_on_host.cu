// train_cnn and a rung of conv as one unit, which is what the host emulator builds. The other versions have a bug each.
#include "examples/train_cnn.cu"

#include "dev/conv/01_direct.cu"

static void skips_an_image(Conv p) {
    p.B -= p.layout == WEIGHT_GRADIENT && p.R == 5;
    conv_direct(p);
}
VERSION("skips_an_image", skips_an_image, 0, "in the first layer's gradient");

static void swaps_the_sides(Conv p) {
    std::swap(p.H, p.W);
    conv_direct(p);
}
VERSION("swaps_the_sides", swaps_the_sides, 0, "the same way in all three products");
