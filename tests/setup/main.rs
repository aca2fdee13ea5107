//! `cuda-shim setup`, with the machine's Debian mirror and with small ones that the tests make.

mod archive;
mod command;
mod mirror;
