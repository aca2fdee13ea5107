//! Bounds on the input. They lie far above real use, and keep memory and stack small on hostile text.

pub const MAX_MODULE_BYTES: usize = 1 << 30;

/// How deep `{ }` scopes nest in a function, the body's own braces not counted.
pub const MAX_SCOPE_DEPTH: usize = 1024;

/// How deep an expression or an initialiser nests. The parser recurses on these alone.
pub const MAX_EXPRESSION_DEPTH: usize = 64;

/// The largest `N` in `%r<N>`.
pub const MAX_PARAMETERIZED_NAMES: u32 = 1 << 26;

/// Parsing a body stops after this many errors.
pub const MAX_BODY_ERRORS: usize = 100;

/// A module with more broken functions and variables than this is refused as a whole.
pub const MAX_BROKEN_ITEMS: usize = 10_000;
