// What the parts of the judge share.
#pragma once

#include "judge.h"

using Column = std::vector<uint64_t>;

// The one lane of one result that is being judged.
struct Case {
    const Batch *batch;
    const std::vector<Column> *inputs;
    const Form *form;
    Type result;
    size_t row;
    int part;
    bool is_open;    // any result will do
    Real tolerance;  // absolute
};
extern Case current;

struct Layout {
    int exponent_bits, fraction_bits;
    int least_normal_exponent() const { return 2 - (1 << (exponent_bits - 1)); }
};

inline bool is_float(Kind kind) { return kind >= Kind::F64; }
inline uint64_t lane_of(uint64_t bits, Type type, int part) { return low(bits >> (part * type.bits), type.bits); }
Layout layout(Kind kind);
Real decode(Kind kind, uint64_t bits);

// Whether `bits` is right for the current case. `wanted` receives a right value.
bool judge(Expected (*expression)(), uint64_t bits, uint64_t &wanted);

// Rows of operands: a multiple of `multiple` of them.
std::vector<Column> make_inputs(const std::vector<Type> &types, size_t multiple);
