//! Windows programs and DLLs. They embed fatbins as ELF files do, in sections whose names are cut to eight letters.

use object::read::pe::PeFile64;
use object::{FileKind, Object, ObjectSection};

use super::{Image, cubin};
use crate::{Error, ErrorKind};

pub(super) const MAGIC: &[u8] = b"MZ";

pub(super) fn embedded_fatbins(file: &[u8]) -> Result<Vec<Image<'_>>, Error> {
    // A Python environment holds such launchers, and the shim could serve none.
    if FileKind::parse(file) == Ok(FileKind::Pe32) {
        return Ok(Vec::new());
    }
    let section = |name| {
        let read = || PeFile64::parse(file)?.section_by_name(name).map(|section| section.data()).transpose();
        read().map_err(|cause| ErrorKind::InvalidImage.because(format!("the Windows program is damaged: {cause}")))
    };
    cubin::images_in_sections(section(".nv_fatb")?, section("__nv_rel")?)
}
