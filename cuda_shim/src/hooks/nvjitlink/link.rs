//! One link. Its result is a bundle of the inputs' PTX, and of the PTX that NVIDIA's linker makes of their LTO-IR.

use std::ffi::{CStr, CString, c_char};

use jit::Image;

use crate::hooks::library::Library;
use crate::report;

pub type Handle = usize;
pub type Status = u32;
pub const INVALID_INPUT: Status = 3;
pub const INTERNAL: Status = 6;

const INPUT_CUBIN: u32 = 1;
const INPUT_PTX: u32 = 2;
const INPUT_LTOIR: u32 = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    /// NVIDIA's linker sees every input, and so reports the program's mistakes as it always does.
    Plain,
    /// We added `-ptx`, under which NVIDIA's linker takes nothing but LTO-IR.
    Lto,
    /// The program asks for PTX itself.
    Untouched,
}

pub struct Link {
    library: Library,
    handle: Handle,
    mode: Mode,
    options: Vec<CString>,
    /// The kind and content of each.
    lto_inputs: Vec<(u32, Vec<u8>)>,
    modules: Vec<String>,
    bundle: Option<Vec<u8>>,
}

/// Calls NVIDIA's function of that name, with arguments of the given types.
macro_rules! call {
    ($library:expr, $name:literal $(, $argument:expr => $type:ty)*) => {{
        let names = [13, 12].map(|major| CString::new(format!("__nvJitLink{}_{major}_0", $name)).unwrap_or_default());
        // SAFETY: the types are those of `nvJitLink.h`, and each pointer is to memory of the size that it asks for.
        let status = unsafe {
            let function = names.iter().find_map(|name| $library.function::<unsafe extern "C" fn($($type),*) -> Status>(name));
            function.map_or(INTERNAL, |function| function($($argument),*))
        };
        if status == 0 { Ok(()) } else { Err(status) }
    }};
}

impl Link {
    pub fn create(library: Library, mut options: Vec<&CStr>) -> (Self, Result<(), Status>) {
        let mode = if options.contains(&c"-ptx") {
            Mode::Untouched
        } else if options.contains(&c"-lto") {
            options.push(c"-ptx");
            Mode::Lto
        } else {
            Mode::Plain
        };
        let pointers: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let mut handle = 0;
        let outcome = call!(library, "Create",
            &mut handle => *mut Handle, options.len() as u32 => u32, pointers.as_ptr() => *const *const c_char);
        let options = options.into_iter().map(CStr::to_owned).collect();
        (Self { library, handle, mode, options, lto_inputs: Vec::new(), modules: Vec::new(), bundle: None }, outcome)
    }

    pub fn handle(&self) -> Handle {
        self.handle
    }

    pub fn destroy(&mut self) -> Result<(), Status> {
        call!(self.library, "Destroy", &mut self.handle => *mut Handle)
    }

    pub fn add(&mut self, kind: u32, data: &[u8], name: Option<&CStr>) -> Result<(), Status> {
        if self.mode == Mode::Untouched || kind == INPUT_LTOIR {
            return self.add_lto(kind, data, name);
        }
        match ptx_in(data) {
            Ok(modules) => {
                if self.mode == Mode::Plain && kind == INPUT_CUBIN {
                    // It came from one of our hooks.
                    modules.iter().try_for_each(|text| self.forward(INPUT_PTX, text.as_bytes(), name))?;
                } else if self.mode == Mode::Plain {
                    self.forward(kind, data, name)?;
                }
                self.modules.extend(modules);
                Ok(())
            }
            // A fatbin or object file without PTX may still have LTO-IR.
            Err(_) if self.mode == Mode::Lto && kind != INPUT_CUBIN && self.add_lto(kind, data, name).is_ok() => Ok(()),
            Err(cause) => {
                report::tell_once(&format!("cannot link {}: {cause}", name.unwrap_or(c"an input").to_string_lossy()));
                Err(INVALID_INPUT)
            }
        }
    }

    fn forward(&self, kind: u32, data: &[u8], name: Option<&CStr>) -> Result<(), Status> {
        // The linker reads PTX up to a NUL, whatever its size.
        let terminated = [data, &[0]].concat();
        call!(self.library, "AddData", self.handle => Handle, kind => u32, terminated.as_ptr() => *const u8,
            data.len() => usize, name.map_or(std::ptr::null(), CStr::as_ptr) => *const c_char)
    }

    pub fn complete(&mut self) -> Result<(), Status> {
        let mut optimised = None;
        if !self.lto_inputs.is_empty() {
            optimised = Some(self.complete_to_ptx()?);
            if self.modules.iter().any(|text| text.contains(".extern")) {
                optimised = self.link_keeping_symbols().ok().or(optimised);
            }
        } else if self.mode != Mode::Lto {
            call!(self.library, "Complete", self.handle => Handle)?;
        }
        let modules: Vec<_> =
            optimised.as_deref().into_iter().chain(self.modules.iter().map(String::as_bytes)).collect();
        self.bundle = Some(jit::ptx_bundle(&modules));
        Ok(())
    }

    fn complete_to_ptx(&self) -> Result<Vec<u8>, Status> {
        call!(self.library, "Complete", self.handle => Handle)?;
        let mut bytes = 0;
        call!(self.library, "GetLinkedPtxSize", self.handle => Handle, &mut bytes => *mut usize)?;
        let mut ptx = vec![0; bytes + 1];
        call!(self.library, "GetLinkedPtx", self.handle => Handle, ptx.as_mut_ptr() => *mut u8)?;
        Ok(ptx)
    }

    /// The optimiser never saw the PTX inputs, and drops whatever only they use. Options come before inputs,
    /// so telling it to keep everything takes a second link.
    fn link_keeping_symbols(&self) -> Result<Vec<u8>, Status> {
        let options = self.options.iter().map(CString::as_c_str).chain([c"-Xnvvm=--device-c"]);
        let (mut link, created) = Self::create(self.library, options.collect());
        let ptx = created
            .and_then(|()| self.lto_inputs.iter().try_for_each(|(kind, data)| link.forward(*kind, data, None)))
            .and_then(|()| link.complete_to_ptx());
        link.destroy().and(ptx)
    }

    fn add_lto(&mut self, kind: u32, data: &[u8], name: Option<&CStr>) -> Result<(), Status> {
        self.forward(kind, data, name).map(|()| self.lto_inputs.push((kind, data.to_vec())))
    }

    pub fn result(&self) -> Result<&[u8], Status> {
        self.bundle.as_deref().ok_or(INTERNAL)
    }
}

fn ptx_in(file: &[u8]) -> Result<Vec<String>, Box<dyn std::error::Error>> {
    Ok(Image::texts_in(file, jit::compute_capability()?)?)
}
