//! Properties of the machine code that matter on hardware, and that a run need not show.

use std::fs;

use testkit::{RunExt, cli};

use crate::verdicts;

/// The assembly of a kernel that has pointers in `%d0` and `%d1`.
fn assembly(body: &str) -> String {
    assembly_for("gfx1100", body)
}

fn assembly_for(arch: &str, body: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let (input, output) = (folder.path().join("kernel.ptx"), folder.path().join("kernel.s"));
    fs::write(&input, verdicts::module(false, &[format!("ld.param.v2.u64 {{%d0, %d1}}, [input]; {body}")])).unwrap();
    cli().arg("compile").arg(input).args(["--arch", arch, "--emit", "asm", "-o"]).arg(&output).succeed();
    fs::read_to_string(output).unwrap()
}

#[test]
fn a_load_after_an_acquire_passes_the_scalar_cache() {
    let text = assembly("fence.acq_rel.gpu; ld.global.u32 %r0, [%d1]; st.global.u32 [%d0], %r0;");
    assert!(text.contains("global_load_b32"), "{text}");
}

#[test]
fn a_load_stays_above_a_barrier_although_only_a_later_branch_uses_it() {
    let text = assembly(
        "mov.u32 %r1, %tid.x; ld.shared.u32 %r0, [%r1]; mov.u32 %r1, %ctaid.x; setp.eq.u32 %p0, %r1, 0; \
         bar.sync 0; @%p0 st.global.u32 [%d0], %r0;",
    );
    assert!(text.split_once("s_barrier").unwrap().0.contains("ds_load_b32"), "{text}");
}

#[test]
fn an_atomic_addition_of_zero_stays_one_that_pcie_has() {
    let text = assembly("atom.acq_rel.gpu.global.add.u32 %r0, [%d1], 0; st.global.u32 [%d0], %r0;");
    assert!(text.contains("global_atomic_add_u32") && !text.contains("global_atomic_or"), "{text}");
}

#[test]
fn an_atomic_through_a_parameter_has_its_own_instruction_and_a_loop() {
    for (operation, instruction) in [("min.s32", "global_atomic_min_i32"), ("add.f32", "global_atomic_add_f32")] {
        let text = assembly(&format!("ld.global.b32 %r0, [%d0]; red.global.{operation} [%d1], %r0;"));
        assert!(text.contains(instruction) && text.contains("global_atomic_cmpswap_b32"), "{text}");
    }
}

#[test]
fn a_division_by_a_constant_takes_no_reciprocal() {
    let text = assembly("mov.u32 %r0, %tid.x; div.u32 %r0, %r0, 7; st.global.u32 [%d0], %r0;");
    assert!(!text.contains("v_rcp"), "{text}");
}

#[test]
fn a_fixed_shuffle_passes_no_shared_memory() {
    let text = assembly("mov.u32 %r0, %tid.x; redux.sync.add.u32 %r0, %r0, -1; st.global.u32 [%d0], %r0;");
    assert!(text.contains("row_xmask") && !text.contains("ds_bpermute"), "{text}");
}

#[test]
fn a_conversion_to_an_integer_is_clamped_by_its_own_instruction() {
    let text = assembly("ld.global.b32 %r0, [%d1]; cvt.rzi.s32.f32 %r0, %r0; st.global.u32 [%d0], %r0;");
    assert!(text.contains("v_cvt_i32_f32") && !text.contains("v_cmp"), "{text}");
}

#[test]
fn the_texture_unit_does_not_round_to_halves() {
    let text = assembly(
        "tex.2d.v4.f32.f32 {%r0, %r1, %r2, %r3}, [%d1, {0f3f000000, 0f3f000000}]; cvt.rn.f16.f32 %h0, %r0; st.global.b16 [%d0], %h0;",
    );
    assert!(text.contains("image_sample") && !text.contains(" d16"), "{text}");
}

/// LLVM adds RDNA 4's waits only around instructions of its own.
#[test]
fn a_hidden_constant_is_moved_by_llvm() {
    let text =
        assembly_for("gfx1201", "ld.global.u32 %r0, [%d1]; mad.wide.s32 %d0, %r0, 4, %d0; st.global.u32 [%d0], %r0;");
    assert!(text.contains("s_mov_b32") && text.contains("ASMSTART\n\t;;#ASMEND"), "{text}");
}
