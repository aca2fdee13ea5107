//! The values of the pseudo-code. Integers are unbounded until they are stored or cast.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Unsigned,
    Signed,
    Float,
    Bf16,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Type(pub Kind, pub u32);

#[derive(Clone, Copy, Debug)]
pub struct Value {
    /// An integer's value, or a float's bits.
    pub n: i128,
    pub ty: Type,
}

pub fn ones(bits: u32) -> i128 {
    if bits >= 128 { -1 } else { (1i128 << bits).wrapping_sub(1) }
}

impl Type {
    /// Reads a name such as `u32`, `F16` or `bf16`.
    pub fn named(name: &str) -> Option<Type> {
        let (letters, bits) = name.split_at(name.find(|c: char| c.is_ascii_digit())?);
        let kind = match letters.to_lowercase().as_str() {
            "u" | "b" => Kind::Unsigned,
            "i" => Kind::Signed,
            "f" => Kind::Float,
            "bf" => Kind::Bf16,
            _ => return None,
        };
        Some(Type(kind, bits.parse().ok()?))
    }

    pub fn is_float(self) -> bool {
        matches!(self.0, Kind::Float | Kind::Bf16)
    }

    pub fn fraction_bits(self) -> u32 {
        match self {
            Type(Kind::Bf16, _) => 7,
            Type(_, 16) => 10,
            Type(_, 32) => 23,
            _ => 52,
        }
    }

    pub fn bias(self) -> i32 {
        (1 << (self.1 - self.fraction_bits() - 2)) - 1
    }

    fn infinity(self) -> i128 {
        ones(self.1 - 1) & !ones(self.fraction_bits())
    }

    pub fn reinterpret(self, bits: i128) -> Value {
        let spare = 128 - self.1.min(128);
        Value { n: if self.0 == Kind::Signed { bits << spare >> spare } else { bits & ones(self.1) }, ty: self }
    }

    pub fn saturate(self, n: i128) -> Value {
        let highest = ones(self.1 - u32::from(self.0 == Kind::Signed));
        Value { n: n.clamp(if self.0 == Kind::Signed { !highest } else { 0 }, highest), ty: self }
    }

    /// The nearest float of this type. A NaN keeps its leading bits.
    pub fn round(self, x: f64) -> Value {
        let (sign, fraction) = (i128::from(x.is_sign_negative()) << (self.1 - 1), self.fraction_bits());
        let magnitude = if self.1 == 64 {
            x.abs().to_bits().into()
        } else if !x.is_finite() {
            self.infinity() | ((i128::from(x.to_bits()) & ones(52)) >> (52 - fraction)).max(x.is_nan().into())
        } else {
            let exponent = ((x.abs().to_bits() >> 52) as i32 - 1023).max(1 - self.bias());
            let units = (x.abs() * 2f64.powi(fraction as i32 - exponent)).round_ties_even() as i128;
            ((i128::from(exponent + self.bias() - 1) << fraction) + units).min(self.infinity())
        };
        Value { n: sign | magnitude, ty: self }
    }
}

impl Value {
    pub fn unsigned(n: impl Into<i128>, bits: u32) -> Value {
        Value { n: n.into(), ty: Type(Kind::Unsigned, bits) }
    }

    pub fn exponent(self) -> i32 {
        ((self.n & ones(self.ty.1 - 1)) >> self.ty.fraction_bits()) as i32
    }

    pub fn real(self) -> f64 {
        if !self.ty.is_float() {
            return self.n as f64;
        } else if self.ty.1 == 64 {
            return f64::from_bits(self.n as u64);
        }
        let (bits, sign) = (self.ty.fraction_bits(), ((self.n >> (self.ty.1 - 1)) as u64) << 63);
        let fraction = (self.n & ones(bits)) as u64;
        let magnitude = match self.exponent() {
            exponent if exponent > 2 * self.ty.bias() => f64::from_bits(0x7ff << 52 | fraction << (52 - bits)),
            exponent => {
                (fraction | u64::from(exponent != 0) << bits) as f64
                    * 2f64.powi(exponent.max(1) - self.ty.bias() - bits as i32)
            }
        };
        f64::from_bits(sign | magnitude.to_bits())
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Value {
        Value::unsigned(flag, 1)
    }
}
