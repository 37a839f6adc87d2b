// JSON and CSV. Users' text may be any bytes, and stays text.
#ifndef CHECKER_FORMATS_H
#define CHECKER_FORMATS_H

#include "text.h"

// A byte that is no part of a UTF-8 character becomes a question mark.
inline string as_utf8(string text) {
    for (size_t at = 0; at < text.size();) {
        unsigned first = (uint8_t)text[at];
        size_t length = first < 0x80   ? 1
                        : first < 0xc2 ? 0
                        : first < 0xe0 ? 2
                        : first < 0xf0 ? 3
                        : first < 0xf5 ? 4
                                       : 0,
               good = 1;
        unsigned code = first & 0x7f >> length;
        for (; good < length && ((uint8_t)text[at + good] & 0xc0) == 0x80; good++)
            code = code << 6 | (text[at + good] & 0x3f);
        bool in_range =
            length < 3 || (length == 3 ? code >= 0x800 && code >> 11 != 0x1b : code >= 0x10000 && code <= 0x10ffff);
        if (good == length && in_range && first) at += length;
        else text[at++] = '?';
    }
    return text;
}

namespace json {
typedef vector<std::pair<string, string>> Fields; // each value is JSON already

inline string text(const string &value) {
    string quoted = "\"";
    for (char c : as_utf8(value))
        quoted += c == '"' || c == '\\' ? string{'\\', c}
                  : c == '\n'           ? "\\n"
                  : (uint8_t)c < 32     ? format("\\u%04x", c)
                                        : string(1, c);
    return quoted + "\"";
}
inline string number(double value) { return isfinite(value) ? format("%.15g", value) : "null"; }
inline string list(const Words &values) {
    return values.empty() ? "[]" : "[\n" + indent(join(values, ",\n"), " ") + "\n]";
}
inline string texts(Words values) {
    for (string &value : values) value = text(value);
    return "[" + join(values, ", ") + "]";
}
inline string object(const Fields &fields) {
    Words parts;
    for (const auto &[key, value] : fields) parts.push_back(text(key) + ": " + value);
    return "{" + join(parts, ", ") + "}";
}
} // namespace json

// A spreadsheet would run a cell that starts like a formula, so such a cell gets an apostrophe first.
inline string csv_line(Words cells) {
    for (string &cell : cells) {
        cell = as_utf8(cell);
        if (!cell.empty() && strchr("=+-@\t\r", cell[0])) cell.insert(0, "'");
        if (cell.find_first_of(",;\"\r\n") != string::npos) cell = "\"" + replace(cell, "\"", "\"\"") + "\"";
    }
    return join(cells, ",") + "\r\n";
}

#endif
