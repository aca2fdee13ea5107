//! `txq`, `suq` and `istypep`, which the record answers.

use super::*;
use crate::abi::ImageKind;
use crate::instructions::{Form, effect, value};

pub const FORMS: &[Form] = &[
    effect("txq|suq width|height|depth|channel_data_type|channel_order|array_size b32", "=T, []", query),
    effect("txq normalized_coords|num_mipmap_levels|num_samples b32", "=T, []", query),
    effect("txq force_unnormalized_coords|filter_mode|addr_mode_0|addr_mode_1|addr_mode_2 b32", "=T, []", query),
    effect("txq level width|height|depth b32", "=T, [], s32", size_of_level),
    effect("suq memory_layout b32", "=T, []", query),
    value("istypep texref|samplerref|surfref", "=pred, u64", has_kind),
];

fn query(s: &Site) -> Result<()> {
    // No image is multisampled, no surface is linear, and no sampler stands apart.
    s.ignore(&["num_samples", "memory_layout", "force_unnormalized_coords"]);
    let (record, modes) = (Record::alone(s, 1)?, field!(address_modes));
    let offset = s.pick(&[
        ("width", field!(size)),
        ("height", field!(size) + 4),
        ("depth", field!(size) + 8),
        ("channel_data_type", field!(channel_type)),
        ("channel_order", field!(channel_order)),
        ("array_size", field!(layers)),
        ("normalized_coords", field!(has_normalised_coordinates)),
        ("num_mipmap_levels", field!(levels)),
        ("filter_mode", field!(is_filtered)),
        ("addr_mode_0", modes),
        ("addr_mode_1", modes + 4),
        ("addr_mode_2", modes + 8),
    ]);
    s.give(0, offset.map_or(s.word(0), |offset| record.word(offset)));
    Ok(())
}

fn size_of_level(s: &Site) -> Result<()> {
    let (record, axis) = (Record::alone(s, 1)?, s.pick(&[("height", 1), ("depth", 2)]).unwrap_or(0));
    let halvings = s.min(s.source(2), 31, false);
    let halvings = if axis == 2 { s.select(s.ne(record.word(field!(is_volume)), 0), halvings, 0) } else { halvings };
    s.give(0, s.max(s.lshr(record.size(axis), halvings), 1, false));
    Ok(())
}

fn has_kind(s: &Site) -> Value {
    let (handle, kind) = (s.source(1), s.pick(&[("texref", ImageKind::Texture), ("surfref", ImageKind::Surface)]));
    kind.map_or(s.boolean(false), |kind| {
        s.choose(s.eq(handle, 0), || s.boolean(false), || s.eq(Record::at(s, handle).word(field!(kind)), kind as u32))
    })
}
