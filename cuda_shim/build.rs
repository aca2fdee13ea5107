//! Link options that let the library stand in for NVIDIA's.

fn main() {
    if std::env::var_os("CARGO_CFG_WINDOWS").is_some() {
        return;
    }
    let options = [
        // A preloaded library satisfies every later request for its SONAME.
        "-soname,libcuda.so.1",
        // For the constructor's look-up of `libcuda.so`. Unlike RUNPATH, RPATH comes before LD_LIBRARY_PATH.
        "--disable-new-dtags,-rpath,$ORIGIN",
        // `cuGetProcAddress` must hand out our functions, whatever else in the process has their names.
        "-Bsymbolic",
        // Exit handlers and HIP's threads outlive a `dlclose`.
        "-z,nodelete",
        // Rust's threads would take the loader's lock as they start, which a library's constructor that waits for them
        // holds. Without this function, std keeps thread-local destructors itself.
        "--wrap=__cxa_thread_atexit_impl",
    ];
    for option in options {
        println!("cargo::rustc-cdylib-link-arg=-Wl,{option}");
    }
}
