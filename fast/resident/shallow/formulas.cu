// The variants of the shallow kernel that call the trainer's formulas. They too exchange in a cluster.
#define ONLY_FORMULAS
#include "kernel.cuh"

namespace shallow {

template Kernel kernel_of<Variant<2, 1, false, true>>();
template Kernel kernel_of<Variant<2, 1, false, true, 2>>();
template Kernel kernel_of<Variant<2, 1, false, true, 2, true>>();

} // namespace shallow
