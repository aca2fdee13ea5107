//! Writes a C++ program from a seed. Its result is defined by the language, whatever compiles it.
//!
//! Expressions have no side effects, so their order does not matter. Every loop and recursion is bounded.

use testkit::Random;

const TYPES: [&str; 10] = ["i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f32", "f64"];
const FIELDS: [(&str, &str); 4] = [("small", "u8"), ("single", "f32"), ("wide", "i64"), ("twice", "f64")];
const ARITHMETIC: [&str; 5] = ["plus", "minus", "times", "quotient", "distance"];
const INTEGER_ONLY: [&str; 10] =
    ["least", "most", "modulo", "both", "either", "differing", "left", "right", "rotated", "upper"];
const ARRAYS: [&str; 4] = ["first", "second", "third", "cells"];
const PARAMETERS: &str = "u32 thread, u32 *first, u32 *second, u32 *third";
const VARIABLES: usize = 6;

struct Generator {
    seed: u64,
    random: Random,
    /// The types of `v0`, `v1` and so on in the current function.
    variables: Vec<&'static str>,
    /// How many helper functions can be called.
    helpers: usize,
    names: usize,
    in_loop: bool,
}

/// Defines the function `program_SEED`.
pub fn program(seed: u64) -> String {
    let mut generator =
        Generator { seed, random: Random::new(seed), variables: Vec::new(), helpers: 0, names: 0, in_loop: false };
    let mut text = String::new();
    for _ in 0..generator.below(4) {
        text += &generator.helper();
    }
    let body = generator.body(9);
    let hash: String = (0..VARIABLES).map(|index| format!("hash = mix(hash, v{index});\n")).collect();
    text + &format!(
        "BOTH u64 program_{seed}({PARAMETERS}) {{\nRecord r = {{}};\n{body}{hash}\
         for (i16 value : r.shorts) hash = mix(hash, value);\nfor (u32 value : r.words) hash = mix(hash, value);\n\
         return mix(mix(mix(mix(hash, r.small), r.single), r.wide), r.twice);\n}}\n\n"
    )
}

impl Generator {
    fn below(&mut self, end: usize) -> usize {
        self.random.index(end)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        self.random.pick(choices)
    }

    fn fresh(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    fn helper(&mut self) -> String {
        let name = format!("helper_{}_{}", self.seed, self.helpers);
        let inlining = self.pick(&["__noinline__", "__noinline__", "inline"]);
        let body = self.body(3);
        let recursion = match self.below(4) {
            0 => format!(
                "if (depth > 0 && {}) r = {name}(thread, second, cells, first, r, depth - 1);\n",
                self.condition(1)
            ),
            _ => String::new(),
        };
        let result = self.expression("i64", 2);
        self.helpers += 1;
        format!(
            "BOTH {inlining} Record {name}({PARAMETERS}, Record r, i8 depth) {{\n{body}{recursion}\
             r.wide = mix(hash, {result});\nreturn r;\n}}\n\n"
        )
    }

    fn body(&mut self, statements: usize) -> String {
        self.variables = (0..VARIABLES).map(|_| self.pick(&TYPES)).collect();
        let mut text = "u64 hash = 0;\nu32 *cells = third;\n".to_owned();
        for (index, ty) in self.variables.clone().into_iter().enumerate() {
            // Some values are the same in all threads, which takes the GPU's scalar unit.
            let thread = self.pick(&["thread", "thread", "thread / 32", "uniform()"]);
            text += &format!("{ty} v{index} = input<{ty}>({thread}, {});\n", self.below(1000));
        }
        text + &self.block(statements, 3)
    }

    fn block(&mut self, statements: usize, depth: usize) -> String {
        (0..statements).map(|_| self.statement(depth)).collect()
    }

    fn inner(&mut self, depth: usize) -> String {
        let statements = 1 + self.below(3);
        self.block(statements, depth - 1)
    }

    fn loop_body(&mut self, depth: usize) -> String {
        let was_in_loop = std::mem::replace(&mut self.in_loop, true);
        let body = self.inner(depth);
        self.in_loop = was_in_loop;
        body
    }

    fn statement(&mut self, depth: usize) -> String {
        match self.below(if depth == 0 { 11 } else { 16 }) {
            0 if self.in_loop => format!("if ({}) {};\n", self.condition(1), self.pick(&["break", "continue"])),
            1 if self.helpers > 0 => self.call(),
            2 => format!("cells = {} ? {} : {};\n", self.condition(1), self.pick(&ARRAYS), self.pick(&ARRAYS)),
            3 => {
                let ty = self.pick(&TYPES);
                format!("hash = mix(hash, {});\n", self.expression(ty, 3))
            }
            11 | 12 => {
                format!("if ({}) {{\n{}}} else {{\n{}}}\n", self.condition(2), self.inner(depth), self.inner(depth))
            }
            13 => {
                let (turn, turns) = (self.fresh("turn"), self.fresh("turns"));
                let count = if self.below(2) == 0 { self.index(6) } else { self.below(6).to_string() };
                let body = self.loop_body(depth);
                format!(
                    "for (u32 {turn} = 0, {turns} = {count}; {turn} < {turns}; {turn}++) {{\nhash += {turn};\n{body}}}\n"
                )
            }
            14 => {
                let mut text = format!("switch ({}) {{\n", self.index(6));
                for label in ["case 0", "case 1: case 4", "default", "case 2"] {
                    text += &format!("{label}: {{\n{}}} {}\n", self.statement(depth - 1), self.pick(&["break;", ""]));
                }
                text + "}\n"
            }
            15 => {
                // A loop with two entries.
                let (fuel, top, middle) = (self.fresh("fuel"), self.fresh("top"), self.fresh("middle"));
                let (enter, upper, lower) = (self.condition(1), self.inner(depth), self.inner(depth));
                format!(
                    "{{\nu32 {fuel} = {};\nif ({enter}) goto {middle};\n{top}: {{\n{upper}}}\n{middle}: {{\n{lower}}}\n\
                     if ({fuel}-- > 0) goto {top};\n}}\n",
                    self.index(3)
                )
            }
            _ => {
                let (place, ty) = self.place();
                format!("{place} = {};\n", self.expression(ty, 3))
            }
        }
    }

    fn call(&mut self) -> String {
        let [one, other] =
            [(); 2].map(|()| self.below(self.helpers)).map(|index| format!("helper_{}_{index}", self.seed));
        let callee = if self.below(3) == 0 { format!("({} ? {one} : {other})", self.condition(1)) } else { one };
        let arrays = [(); 3].map(|()| self.pick(&ARRAYS)).join(", ");
        format!("r = {callee}(thread, {arrays}, r, {});\nhash = mix(hash, r.wide);\n", self.index(3))
    }

    fn index(&mut self, end: usize) -> String {
        if self.below(3) == 0 {
            return self.below(end).to_string();
        }
        let variable = self.below(VARIABLES);
        format!("to<u32>(v{variable}) % {end}")
    }

    fn place(&mut self) -> (String, &'static str) {
        match self.below(12) {
            0 | 1 => (format!("{}[{}]", self.pick(&ARRAYS), self.index(8)), "u32"),
            2 => (format!("((u8 *){})[{}]", self.pick(&ARRAYS), self.index(32)), "u8"),
            3 => (format!("r.shorts[{}]", self.index(3)), "i16"),
            4 => (format!("r.words[{}]", self.index(4)), "u32"),
            5 => {
                let (field, ty) = self.pick(&FIELDS);
                (format!("r.{field}"), ty)
            }
            _ => {
                let index = self.below(VARIABLES);
                (format!("v{index}"), self.variables[index])
            }
        }
    }

    fn condition(&mut self, depth: usize) -> String {
        if depth > 1 && self.below(3) == 0 {
            return format!("({} {} !{})", self.condition(1), self.pick(&["&&", "||", "!="]), self.condition(1));
        }
        let (ty, relation) = (self.pick(&TYPES), self.pick(&["<", "<", "<=", ">", ">=", "==", "!="]));
        format!("({} {relation} {})", self.expression(ty, depth), self.expression(ty, depth - 1))
    }

    fn literal(&mut self, ty: &str) -> String {
        if ty.starts_with('f') {
            return format!(
                "{ty}({})",
                self.pick(&["0.0", "1.0", "-1.0", "0.5", "0.1", "3.0", "1e10", "1e-20", "-1e30"])
            );
        }
        let power = 1u64 << self.below(64);
        let choices = [self.random.bits() % 34, self.random.bits() % 34, power, power - 1, !power, self.random.bits()];
        format!("{ty}({:#x}ull)", self.pick(&choices))
    }

    fn expression(&mut self, ty: &'static str, depth: usize) -> String {
        let is_float = ty.starts_with('f');
        let operand = |this: &mut Self| this.expression(ty, depth - 1);
        match if depth == 0 { self.below(4) } else { 2 + self.below(14) } {
            0 => self.literal(ty),
            1..=3 => format!("to<{ty}>({})", self.place().0),
            4 => {
                let other = self.pick(&TYPES);
                format!("to<{ty}>({})", self.expression(other, depth - 1))
            }
            5 => format!("{ty}({} ? {} : {})", self.condition(1), operand(self), operand(self)),
            6 | 7 if is_float => {
                // Without the call of `to`, nvcc folds a literal operand itself, and makes `ceil(0.5)` zero.
                let function = self.pick(&["sqrt", "fabs", "floor", "ceil", "trunc", "rint", "-"]);
                format!("{function}(to<{ty}>({}))", operand(self))
            }
            8 if is_float => format!("fma({}, {}, {})", operand(self), operand(self), operand(self)),
            6 => format!("{}<{ty}>({})", self.pick(&["ones", "zeros", "inverse"]), operand(self)),
            7..=11 if !is_float => format!("{}<{ty}>({}, {})", self.pick(&INTEGER_ONLY), operand(self), operand(self)),
            _ => format!("{}<{ty}>({}, {})", self.pick(&ARITHMETIC), operand(self), operand(self)),
        }
    }
}
