//! Ends a wave with an error that names the kernel and a line.

use std::mem::offset_of;

use crate::abi::{Report, Status, Trailer};
use crate::ir::*;

pub struct Failure {
    /// Where the argument block has the address of the [`Report`].
    report: usize,
    name: Global,
    name_bytes: usize,
}

impl Failure {
    pub fn new(module: &mut Module) -> Self {
        let mut bytes = module.functions[FunctionId::KERNEL].name.clone().into_bytes();
        bytes.truncate(Report::NAME_BYTES - 1);
        let name_bytes = (bytes.len() + 1).next_multiple_of(4);
        bytes.resize(name_bytes, 0);
        let layout = Layout { size: name_bytes as u64, align: 4 };
        let name =
            module.globals.push(GlobalData { name: "kernel_name".into(), layout, kind: GlobalKind::Bytes(bytes) });
        Self { report: module.trailer_offset() + offset_of!(Trailer, status), name, name_bytes }
    }

    /// The wave does not come back, but LLVM is not told so: a way out of every loop around it would cost registers.
    pub fn raise(&self, b: &Builder, status: Status, line: Value) {
        let report = b.pointer(b.load(b.offset(b.arguments(), self.report), I64, AccessKind::Invariant), Space::Global);
        let name = b.emit(Op::Global(self.name), Type::pointer(Space::Constant), &[]);
        b.repeat([b.word(0)], |[at]| {
            let word = b.load(b.offset(name, at), I32, AccessKind::Invariant);
            b.store(b.offset(report, b.add(at, offset_of!(Report, kernel))), word, AccessKind::Plain);
            let next = b.add(at, 4);
            (b.ult(next, self.name_bytes), [next])
        });
        b.store(b.offset(report, offset_of!(Report, line)), line, AccessKind::Plain);
        b.end_wave_with(report, status);
    }
}

/// The line of PTX that a node comes from, or 0.
pub fn line_of(function: &Function, value: Value) -> u32 {
    function.location(value).map_or(0, |location| location.line)
}
