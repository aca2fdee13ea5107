//! Points a loaded library's calls to a function elsewhere. Other libraries' calls stay as they are.
//!
//! Defining the function ourselves would work only under the preload, and would catch every caller.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::slice;
use std::sync::atomic::{AtomicUsize, Ordering};

const DT_PLTRELSZ: usize = 2;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;
const GLOB_DAT_OR_JUMP_SLOT: [u32; 2] = [6, 7];
const PAGE: usize = 4096;

#[repr(C)]
struct Relocation {
    offset: usize,
    kind: u32,
    symbol: u32,
    _addend: i64,
}

struct Redirection<'a> {
    inside: usize,
    name: &'a CStr,
    to: usize,
}

/// Does nothing if the library that holds the address `inside` has no such import.
///
/// # Safety
/// `to` must be a function of the import's type.
pub unsafe fn redirect_import(inside: *const (), name: &CStr, to: *const ()) {
    unsafe extern "C" fn visit(library: *mut libc::dl_phdr_info, _: usize, redirection: *mut c_void) -> c_int {
        // SAFETY: the loader passes a loaded library, and the pointer from below.
        unsafe { (*redirection.cast::<Redirection>()).apply(&*library) }.is_some().into()
    }
    let mut redirection = Redirection { inside: inside as usize, name, to: to as usize };
    // SAFETY: the pointer outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut redirection).cast()) };
}

impl Redirection<'_> {
    unsafe fn apply(&self, library: &libc::dl_phdr_info) -> Option<()> {
        let base = library.dlpi_addr as usize;
        // SAFETY: the loader has checked the library's headers and tables, and keeps them mapped.
        unsafe {
            let segments = |kind| {
                let all = slice::from_raw_parts(library.dlpi_phdr, library.dlpi_phnum.into()).iter();
                let of_kind = all.filter(move |segment| segment.p_type == kind);
                of_kind
                    .map(|segment| base + segment.p_vaddr as usize..base + (segment.p_vaddr + segment.p_memsz) as usize)
            };
            segments(libc::PT_LOAD).find(|segment| segment.contains(&self.inside))?;
            let dynamic = segments(libc::PT_DYNAMIC).next()?;
            let entries = slice::from_raw_parts(dynamic.start as *const [usize; 2], dynamic.len() / 16);
            // glibc has already added the base to the addresses among these.
            let value = |tag| entries.iter().find(|entry| entry[0] == tag).map(|entry| entry[1]);
            let (symbols, names) = (value(DT_SYMTAB)? as *const libc::Elf64_Sym, value(DT_STRTAB)? as *const c_char);
            let table = |(start, size)| {
                Some(slice::from_raw_parts(value(start)? as *const Relocation, value(size)? / size_of::<Relocation>()))
            };
            let is_wanted = |relocation: &&Relocation| {
                GLOB_DAT_OR_JUMP_SLOT.contains(&relocation.kind)
                    && CStr::from_ptr(names.add((*symbols.add(relocation.symbol as usize)).st_name as usize))
                        == self.name
            };
            let relocations = [(DT_RELA, DT_RELASZ), (DT_JMPREL, DT_PLTRELSZ)].into_iter().filter_map(table).flatten();
            for slot in relocations.filter(is_wanted).map(|relocation| base + relocation.offset) {
                let page = slot / PAGE * PAGE;
                (libc::mprotect(page as *mut c_void, PAGE, libc::PROT_READ | libc::PROT_WRITE) == 0).then_some(())?;
                AtomicUsize::from_ptr(slot as *mut usize).store(self.to, Ordering::Release);
                if segments(libc::PT_GNU_RELRO).any(|sealed| sealed.start <= slot && page + PAGE <= sealed.end) {
                    libc::mprotect(page as *mut c_void, PAGE, libc::PROT_READ);
                }
            }
        }
        Some(())
    }
}
