//! The C functions: the table that declares them, and the ways in which programs find them.

mod entry;
mod handshake;
mod lookup;
#[cfg(test)]
mod misuse_test;
mod private_tables;
#[cfg(test)]
mod support_page;
pub mod table;

#[cfg(test)]
pub use lookup::Support;
