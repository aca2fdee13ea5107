//! The families that are refused as a whole.

use super::{Form, refused};

const MATRICES: &str = "matrix instructions are not translated";
const TEXTURES: &str = "textures and surfaces are not translated";

pub const FORMS: &[Form] = &[
    refused("wmma", "wmma", MATRICES),
    refused("mma", "mma", MATRICES),
    refused("ldmatrix", "ldmatrix", MATRICES),
    refused("stmatrix", "stmatrix", MATRICES),
    refused("movmatrix", "movmatrix", MATRICES),
    refused("wgmma", "wgmma", "Hopper's matrix instructions are not translated; build for sm_80"),
    refused("tcgen05", "tcgen05", "Blackwell's tensor memory is not translated; build for sm_80"),
    refused("tensormap", "tensormap", "tensor maps are not translated"),
    refused("multimem", "multimem", "AMD's GPUs have no multicast memory"),
    refused("tex|tld4|txq|istypep", "texture", TEXTURES),
    refused("suld|sust|sured|suq", "surface", TEXTURES),
];
