// A wrong matmul is often a right one for less than we ask. This finds out what it is right for.
#ifndef CHECKER_DIAGNOSE_H
#define CHECKER_DIAGNOSE_H

#include "session.h"

inline string diagnose_matmul(Session &session, const Entry &entry, const string &precision) {
    auto right = [&](const string &layout, const string &variant, const vector<int> &sizes) {
        return session.ask("check", entry, precision, {sizes, layout, variant, ""}).ok();
    };
    Words layouts;
    for (const string &layout : layouts_of("matmul"))
        if (right(layout, "dense", {128, 128, 128})) layouts.push_back(layout);
    if (layouts.empty()) return "";
    const string &layout = layouts[0];

    // Odd multiples of a size are no multiples of twice that.
    bool square_only = !right(layout, "dense", {256, 128, 128}) || !right(layout, "dense", {128, 128, 256});
    auto shape = [&](int multiple) {
        int odd = multiple < 16 ? 32 / multiple + 1 : 1;
        return square_only ? vector<int>(3, multiple * (odd + 2))
                           : vector<int>{multiple * odd, multiple * (odd + 2), multiple * (odd + 2)};
    };
    int multiple = 128;
    while (multiple > 1 && right(layout, "dense", shape(multiple / 2))) multiple /= 2;
    Words ignored;
    for (const string &stride : split("lda ldb ldc"))
        if (!right(layout, stride, multiple == 128 ? vector<int>(3, 128) : shape(multiple))) ignored.push_back(stride);

    Words limits, clauses;
    if (!ignored.empty()) limits.push_back("dense rows");
    if (multiple > 1) limits.push_back(format("multiples of %d", multiple));
    if (square_only) limits.push_back("square matrices");
    if (!limits.empty()) clauses.push_back("right for " + join(limits, " and "));
    if (!ignored.empty()) clauses.push_back("ignores " + join(ignored, ", "));
    bool plain_product = layouts == Words{"input_gradient"};
    if (plain_product) clauses.push_back("computes C = A B alone, which is the layout input_gradient");
    else if (layouts.size() < entry.layouts.size()) clauses.push_back("does only the layout " + join(layouts, " and "));
    string text = join(clauses, "; ");
    if (plain_product && !square_only)
        text += format(".\nTo have its operands packed for it, declare it with TEXTBOOK_MATMUL(\"%s\", launch, %d), as "
                       "dev/matmul/textbook.cuh shows",
                       entry.name.c_str(), multiple);
    return text.empty() ? "" : "It is " + string(limits.empty() ? "right in part: it " : "") + text + ".";
}

#endif
