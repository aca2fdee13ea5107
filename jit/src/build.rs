//! What to compile.

use ptx_translate::{Dialect, Options};
use serde::{Deserialize, Serialize};

use crate::{Resources, Target};

/// One way to compile one kernel.
#[derive(Clone, Serialize, Deserialize)]
pub struct Build {
    pub kernel: String,
    pub target: Target,
    pub max_block_threads: u32,
    pub uses_matrix_units: bool,
}

impl Build {
    /// Allowing large blocks caps a kernel's registers. If this build may have spilled for that reason,
    /// here is one for the block sizes that most launches use.
    pub fn for_small_blocks(&self, resources: &Resources) -> Option<Self> {
        const SMALL_BLOCK_THREADS: u32 = 256;
        const LOWEST_REGISTER_CAP: u32 = 128;
        let may_have_spilled = resources.scratch_bytes > 0 && resources.registers >= LOWEST_REGISTER_CAP;
        (may_have_spilled && self.max_block_threads > SMALL_BLOCK_THREADS)
            .then(|| Self { max_block_threads: SMALL_BLOCK_THREADS, ..self.clone() })
    }

    pub(crate) fn options(&self, dialect: Dialect) -> Options {
        let (generation, uses_matrix_units) = (self.target.generation, self.uses_matrix_units);
        Options { generation, dialect, max_block_threads: self.max_block_threads, uses_matrix_units }
    }
}
