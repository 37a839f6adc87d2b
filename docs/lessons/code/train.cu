// Lesson 3: the GPU trainer, with one more version. Include a file of your own here to train with it.
#undef FAST // the plain engine alone, which is quick to compile
#include "train_mlp.cu"

#include "update.cu"
