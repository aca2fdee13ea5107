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

/// Lets a later `dlopen("libcuda.so")` find this library, as the SONAME does for `libcuda.so.1`.
///
/// The loader follows our RPATH to the link of that name beside us, sees a file that it has loaded, and notes the name.
#[used]
#[unsafe(link_section = ".init_array")]
static CLAIM_DEVELOPMENT_NAME: extern "C" fn() = {
    extern "C" fn claim() {
        // SAFETY: `RTLD_NOLOAD` loads nothing. A failure must not be left for the program's next `dlerror`.
        unsafe {
            libc::dlopen(c"libcuda.so".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            libc::dlerror();
        }
    }
    claim
};
