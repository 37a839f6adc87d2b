// Chooses a plan by a cost model: the cycles on the critical path of a step, with constants fitted on an H100.
#ifndef FAST_RESIDENT_PLANNER_H
#define FAST_RESIDENT_PLANNER_H

#include "plan.h"

// What a step's time is made of.
enum { EXCHANGES, LOAD_ROUNDS, LOADS, IMAGE_KB, PRODUCTS, UPDATES, HEAD_WORK, LAST_TILE, TRAFFIC_MB, COSTS };
static const double CYCLES_EACH[COSTS] = {1600, 570, 116, 5, 12, 46, 420, 4, 920};

// Each of `blocks` blocks receives so many pieces, each a sum of parts, with so many loads in flight.
static inline void add_receive(double *costs, int blocks, int pieces, int parts, int in_flight) {
    int each = ceil_div(pieces, RESIDENT_WARPS), padded = parts == 1 ? 1 : round_up(parts, LOADS_IN_FLIGHT / 2);
    int at_once = parts > LOADS_IN_FLIGHT ? 1 : min_int(LOADS_IN_FLIGHT, in_flight / padded);
    costs[EXCHANGES] += 1;
    costs[LOAD_ROUNDS] += ceil_div(each, at_once) * ceil_div(parts, LOADS_IN_FLIGHT) - 1;
    costs[LOADS] += each * parts;
    costs[TRAFFIC_MB] += 5e-4 * blocks * pieces * parts;
}

// A product whose result, of so many slices, is sent.
static inline void add_product(double *costs, int rows, int slices, int depth) {
    int height = rows_at_once(rows, slices) / 16, items = rows / 16 / height * slices;
    costs[PRODUCTS] += items * depth * (height + 2) / 2.0;
}

static inline void add_update(double *costs, const Problem *p, Tiling t) {
    static const int INSTRUCTIONS[] = {5, 7, 18}; // for a weight, by the number of moments
    int each = warp_slices(t), warps = 2 * t.units * ceil_div(t.inputs, each);
    costs[PRODUCTS] += warps * p->rows / 16.0 * each * 0.75;
    costs[UPDATES] += (warps > 4 ? 2 : 1.3) * each * INSTRUCTIONS[p->moments];
}

// Also counts the plan's blocks and shared memory.
static inline void count_costs(double *costs, const Problem *p, Plan *plan) {
    int last = p->shape.layers - 1, pieces = p->rows / 8, heads = pieces;
    memset(costs, 0, COSTS * sizeof *costs);
    plan->blocks = heads;
    plan->shared_bytes = head_shared_bytes(&p->shape);
    for (int l = 0; l <= last; l++) {
        Tiling t = plan->tilings[l];
        plan->blocks += tile_count(t);
        plan->shared_bytes = max_int(plan->shared_bytes, tile_shared_bytes(p, t, l));
        if (l == last) break;
        add_product(costs, p->rows, t.units, t.inputs);
        add_receive(costs, tile_count(t), pieces * t.units, gradient_parts(plan->tilings, last + 1, l),
                    LOADS_IN_FLIGHT);
        if (l == 0) {
            add_update(costs, p, t);
            costs[IMAGE_KB] += 0.5 * pieces * t.inputs;
            continue;
        }
        add_receive(costs, tile_count(t), pieces * t.inputs, plan->tilings[l - 1].input_splits, LOADS_IN_FLIGHT);
        add_product(costs, p->rows, t.inputs, t.units);
    }
    int slices = unit_slices(&p->shape, last - 1), each = ceil_div(slices, RESIDENT_WARPS);
    add_receive(costs, heads, slices, plan->tilings[last - 1].input_splits,
                LOADS_IN_FLIGHT * (class_pieces(&p->shape) == 2 ? 2 : 1));
    costs[HEAD_WORK] += (each + 1) * class_pieces(&p->shape);
    costs[TRAFFIC_MB] += 5e-4 * heads * slices * class_pieces(&p->shape);
    // The last layer's update runs beside the others', and the more of those there are, the better it is hidden.
    costs[LAST_TILE] = (double)pieces * (plan->tilings[last].units + plan->tilings[last].inputs) / last / last;
}

// The plan's cycles, plus `price` for each block. Too much shared memory costs more than any time.
static inline double weigh_plan(const Problem *p, Plan *plan, double price) {
    double costs[COSTS];
    count_costs(costs, p, plan);
    plan->cycles = 0;
    for (int i = 0; i < COSTS; i++) plan->cycles += CYCLES_EACH[i] * costs[i];
    return plan->cycles + price * plan->blocks + 1e6 * max_int(0, plan->shared_bytes - p->most_shared_bytes);
}

// Way number `index` to cut layer l, or one with no units if that number is no way.
enum { TILINGS = 3 * MAX_TILE_SQUARES };
static inline Tiling tiling_number(const Shape *shape, int l, int index) {
    int units = 1 << index / MAX_TILE_SQUARES, inputs = index % MAX_TILE_SQUARES + 1;
    Tiling t = {units, inputs, ceil_div(unit_slices(shape, l), units), ceil_div(input_slices(shape, l), inputs)};
    bool fits =
        units * inputs <= MAX_TILE_SQUARES && units / 2 < unit_slices(shape, l) && inputs <= input_slices(shape, l);
    if (!fits || (l + 1 == shape->layers && warp_slices(t) > 1)) t.units = 0;
    return t;
}

// Improves one layer at a time while that helps.
static inline void improve(Plan *best, const Problem *p, double price) {
    for (double lowest = weigh_plan(p, best, price), before = INFINITY; lowest < before;) {
        before = lowest;
        for (int l = 0; l < p->shape.layers; l++)
            for (int i = 0; i < TILINGS; i++) {
                Plan plan = *best;
                plan.tilings[l] = tiling_number(&p->shape, l, i);
                double weight = plan.tilings[l].units ? weigh_plan(p, &plan, price) : INFINITY;
                if (weight < lowest) lowest = weight, *best = plan;
            }
    }
}

// A block has a price, since the SMs left over prepare batches. It rises until the plan has few enough. If none fits,
// the plan has no blocks.
static inline Plan make_plan(const Problem *p) {
    Plan none, plan;
    memset(&none, 0, sizeof none);
    plan = none;
    if (p->rows > 8 * p->most_blocks) return none;
    for (int l = 0; l < p->shape.layers; l++) {
        for (int i = 0; i < TILINGS && !plan.tilings[l].units; i++) plan.tilings[l] = tiling_number(&p->shape, l, i);
        if (!plan.tilings[l].units) return none;
    }
    for (int i = 0; i < 50; i++) {
        improve(&plan, p, 4 * pow(1.2, i));
        if (plan.blocks <= p->most_blocks && plan.shared_bytes <= p->most_shared_bytes) return plan;
    }
    return none;
}

#endif
