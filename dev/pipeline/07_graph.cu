// The host had nothing left to do but launch, and a launch takes it longer than these kernels take to run. So record a
// whole chunk's launches once, and replay them with one call. A graph freezes its arguments: whatever changes from step
// to step, such as the learning rate, has to be read from device memory.
#include "rung.cuh"

static void train_graph(Trainer *t, int steps) {
    if (!layers.graphs[0]) capture_graphs(t, true);
    t->engine->train(t, 0, steps); // replays a chunk's graph if it has one
}

RUNG(graph, train_graph, OP_BY_OP, "one launch replays many steps");
