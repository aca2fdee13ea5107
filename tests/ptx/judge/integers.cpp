// The integer instructions whose pseudo-code in the PTX manual is too long for an expression.

#include <algorithm>
#include <map>
#include <sstream>
#include <string>

#include "state.h"

Int find_nth_set(Int mask, Int base, Int offset) {
    if (offset == 0) return bit(mask, base) ? base : -1;
    Int left = magnitude(offset);
    for (Int position = base; position >= 0 && position < 32; position += offset > 0 ? 1 : -1)
        if (bit(mask, position) && --left == 0) return position;
    return -1;
}

Int permute(const char *mode, Int a, Int b, Int c) {
    // For each value of c's last two bits, the selector that the general form would take.
    static const std::map<std::string, std::vector<int>, std::less<>> selectors = {
        {".f4e", {0x3210, 0x4321, 0x5432, 0x6543}}, {".b4e", {0x5670, 0x6701, 0x7012, 0x0123}},
        {".rc8", {0x0000, 0x1111, 0x2222, 0x3333}}, {".ecl", {0x3210, 0x3211, 0x3222, 0x3333}},
        {".ecr", {0x0000, 0x1110, 0x2210, 0x3210}}, {".rc16", {0x1010, 0x3232, 0x1010, 0x3232}}};
    if (*mode) c = selectors.find(mode)->second[c & 3];
    return BITS(32, bit(b << 32 | a, 8 * low(c >> (i / 8 * 4), 3) + (bit(c, i / 8 * 4 + 3) ? 7 : i % 8)));
}

Int shuffle_source(const char *mode, Int b, Int c) {
    std::string_view name = mode;
    Int distance = low(b, 5), segment = low(c >> 8, 5), first = lane() & segment, last = first | (low(c, 5) & ~segment);
    if (name == "up") return lane() - distance >= last ? lane() - distance : -1;
    Int source = name == "down" ? lane() + distance : name == "bfly" ? lane() ^ distance : first | (distance & ~segment);
    return source <= last ? source : -1;
}

namespace {

// The current form's text, such as `vadd.s32.u32.u32.sat %d.b1, -%a.h0, %b, %c`, taken apart.
struct Video {
    std::string opcode, relation;
    std::vector<std::string> modifiers, selectors;
    std::vector<bool> is_signed, is_negated;

    explicit Video(std::string text) {
        text.erase(std::remove(text.begin(), text.end(), ','), text.end());
        std::istringstream words(text);
        std::string word;
        words >> word;
        std::istringstream dotted(word);
        std::getline(dotted, opcode, '.');
        for (std::string name; std::getline(dotted, name, '.');) modifiers.push_back(name);
        // A comparison has no destination type, and is unsigned.
        if (opcode.rfind("vset", 0) == 0) is_signed.push_back(false), relation = modifiers[2];
        for (auto &name : modifiers)
            if (name == "u32" || name == "s32") is_signed.push_back(name == "s32");
        while (words >> word) {
            is_negated.push_back(word[0] == '-');
            selectors.push_back(word.find('.') == word.npos ? "" : word.substr(word.find('.') + 1));
        }
    }

    bool has(std::string_view name) const { return std::count(modifiers.begin(), modifiers.end(), name) > 0; }
    int bits(int operand) const { return selectors[operand].empty() ? 32 : selectors[operand][0] == 'b' ? 8 : 16; }
    int shift(int operand) const { return selectors[operand].empty() ? 0 : (selectors[operand][1] - '0') * bits(operand); }
    Int select(int operand, Int value) const { return extend(value >> shift(operand), bits(operand), is_signed[operand]); }

    Int operate(Int a, Int b) const {
        std::string_view name = std::string_view(opcode).substr(0, 4);
        if (name == "vadd") return a + b;
        if (name == "vsub") return a - b;
        if (name == "vabs") return magnitude(a - b);
        if (name == "vmin") return least(a, b);
        if (name == "vmax") return most(a, b);
        if (name == "vavr") return (a + b + (a + b >= 0)) >> 1;
        if (name == "vset") return compare(relation.c_str(), a, b);
        Int count = has("clamp") ? least(b, 32) : low(b, 5);
        return name == "vshr" ? a >> count : a * (Int(1) << count);
    }
};

const Video &video() {
    static std::map<const Form *, Video> known;
    auto found = known.find(current.form);
    return (found != known.end() ? found : known.emplace(current.form, Video(current.form->text)).first)->second;
}

}  // namespace

Int scalar_video(Int a, Int b, Int c) {
    const Video &form = video();
    Int value = form.operate(form.select(1, a), form.select(2, b));
    bool is_signed = form.is_signed[0], compares = form.has("min") || form.has("max");
    // The manual keeps intermediate results in 34 and then 33 bits, and does not say what becomes of the rest.
    if (form.has("sat") && value != extend(value, 34, true)) return anything();
    if (form.has("sat")) value = clamp(value, form.bits(0), is_signed);
    if (compares && value != extend(value, 33, true)) return anything();
    c = extend(c, 32, is_signed);
    if (form.has("add")) return value + c;
    if (compares) return form.has("min") ? least(value, c) : most(value, c);
    Int mask = ones(form.bits(0)) << form.shift(0);
    return (low(value, 32) << form.shift(0) & mask) | (c & ~mask);
}

Int video_mad(Int a, Int b, Int c) {
    const Video &form = video();
    bool negates_product = form.is_negated[1] != form.is_negated[2];
    bool is_signed = form.is_signed[1] || form.is_signed[2] || negates_product || form.is_negated[3];
    Int value = form.select(1, a) * form.select(2, b);
    value = (negates_product ? -value : value) + extend(form.is_negated[3] ? ~c : c, 32, is_signed);
    value = (value + (form.has("po") || form.is_negated[3])) >> (form.has("shr7") ? 7 : form.has("shr15") ? 15 : 0);
    if (form.has("sat") && value != extend(value, 64, is_signed)) return anything();
    return form.has("sat") ? clamp(value, 32, is_signed) : value;
}

Int simd_video(Int a, Int b, Int c) {
    const Video &form = video();
    int lanes = form.opcode.back() - '0', bits = 32 / lanes;
    Int both = low(b, 32) << 32 | low(a, 32), result = c;
    for (int i = 0; i < lanes; i++) {
        auto select = [&](int operand) {
            const std::string &selector = form.selectors[operand];
            int index = selector.empty() ? (operand - 1) * lanes + i : selector[lanes - i] - '0';
            return extend(both >> (index * bits), bits, form.is_signed[operand]);
        };
        if (!form.selectors[0].empty() && form.selectors[0].find(char('0' + i)) == std::string::npos) continue;
        Int value = form.operate(select(1), select(2));
        if (form.has("sat")) value = clamp(value, bits, form.is_signed[0]);
        if (form.has("add")) result += value;
        else result = (result & ~(ones(bits) << (i * bits))) | low(value, bits) << (i * bits);
    }
    return result;
}
