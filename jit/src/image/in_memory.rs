//! CUDA passes an image as a bare pointer, so its size comes from its own headers.

use std::ffi::CStr;
use std::slice;

use object::LittleEndian as LE;
use object::elf::{FileHeader64, SHT_NOBITS, SectionHeader64};

use super::{Image, cubin, fatbin};
use crate::{Error, ErrorKind};

const WRAPPER_MAGIC: [u8; 4] = 0x4662_43B1_u32.to_le_bytes();
const WRAPPER_WITH_PARTS: u32 = 2;

/// What nvcc registers with the runtime.
#[repr(C)]
struct Wrapper {
    magic: u32,
    version: u32,
    fatbin: *const u8,
    /// With relocatable device code, a null-ended list of the fatbins that were linked. Only they keep their PTX.
    parts: *const *const u8,
}

/// # Safety
/// `start` must point to a C string, or to a whole fatbin, fatbin wrapper or ELF file, that lives for `'a`.
pub unsafe fn image_at<'a>(start: *const u8) -> Result<Image<'a>, Error> {
    // SAFETY: the caller vouches for the image, and so for what a wrapper points to.
    unsafe {
        if magic(start) != WRAPPER_MAGIC {
            return file_at(start).map(Image::from);
        }
        let wrapper = start.cast::<Wrapper>().read_unaligned();
        let mut files = vec![file_at(wrapper.fatbin)?];
        if wrapper.version == WRAPPER_WITH_PARTS && !wrapper.parts.is_null() {
            for part in (0..).map(|index| *wrapper.parts.add(index)).take_while(|part| !part.is_null()) {
                files.push(file_at(part)?);
            }
        }
        Ok(Image { files })
    }
}

/// The first four bytes, or fewer of a shorter C string. No magic number has a zero byte.
unsafe fn magic<'a>(start: *const u8) -> &'a [u8] {
    // SAFETY: `strnlen` stops at the string's end.
    unsafe { slice::from_raw_parts(start, libc::strnlen(start.cast(), 4)) }
}

unsafe fn file_at<'a>(start: *const u8) -> Result<&'a [u8], Error> {
    if start.is_null() {
        return Err(ErrorKind::InvalidImage.because("the fatbin wrapper points to nothing"));
    }
    // SAFETY: the file is whole, so its headers lie within it and give its size.
    unsafe {
        let size = match magic(start) {
            magic if fatbin::is_fatbin(magic) => {
                fatbin::total_bytes(slice::from_raw_parts(start, fatbin::HEADER_BYTES))?
            }
            cubin::MAGIC => elf_bytes(start)?,
            _ => CStr::from_ptr(start.cast()).count_bytes(),
        };
        Ok(slice::from_raw_parts(start, size))
    }
}

unsafe fn elf_bytes(start: *const u8) -> Result<usize, Error> {
    // SAFETY: the file is whole. These header types have no alignment.
    let (header, sections) = unsafe {
        let header = &*start.cast::<FileHeader64<LE>>();
        if header.e_ident.class != object::elf::ELFCLASS64 || header.e_machine.get(LE) != object::elf::EM_CUDA {
            return Err(ErrorKind::InvalidImage.because("the ELF file is not a 64-bit cubin"));
        }
        let table = start.add(header.e_shoff.get(LE) as usize).cast::<SectionHeader64<LE>>();
        (header, slice::from_raw_parts(table, header.e_shnum.get(LE).into()))
    };
    let stored = sections.iter().filter(|section| section.sh_type.get(LE) != SHT_NOBITS);
    let ends = stored.map(|section| section.sh_offset.get(LE).saturating_add(section.sh_size.get(LE))).chain([
        header.e_shoff.get(LE) + size_of_val(sections) as u64,
        header.e_phoff.get(LE) + u64::from(header.e_phnum.get(LE)) * u64::from(header.e_phentsize.get(LE)),
    ]);
    Ok(ends.max().unwrap_or_default() as usize)
}
