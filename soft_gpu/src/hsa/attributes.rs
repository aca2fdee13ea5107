//! The attributes that HIP asks about, by the names in HSA's headers without their prefixes.

/// `hsa_agent_info_t`, `hsa_amd_agent_info_t` and the image extension's attributes of an agent.
pub mod agent {
    pub const NAME: u32 = 0;
    pub const VENDOR_NAME: u32 = 1;
    pub const FEATURE: u32 = 2;
    pub const PROFILE: u32 = 4;
    pub const WAVEFRONT_SIZE: u32 = 6;
    pub const WORKGROUP_MAX_DIM: u32 = 7;
    pub const WORKGROUP_MAX_SIZE: u32 = 8;
    pub const GRID_MAX_DIM: u32 = 9;
    pub const GRID_MAX_SIZE: u32 = 10;
    pub const QUEUES_MAX: u32 = 12;
    pub const QUEUE_MIN_SIZE: u32 = 13;
    pub const QUEUE_MAX_SIZE: u32 = 14;
    pub const NODE: u32 = 16;
    pub const DEVICE: u32 = 17;
    pub const CACHE_SIZE: u32 = 18;
    pub const EXTENSIONS: u32 = 20;
    pub const VERSION_MAJOR: u32 = 21;
    pub const VERSION_MINOR: u32 = 22;
    pub const IMAGE_1D_MAX_ELEMENTS: u32 = 0x3000;
    pub const IMAGE_1DA_MAX_ELEMENTS: u32 = 0x3001;
    pub const IMAGE_1DB_MAX_ELEMENTS: u32 = 0x3002;
    pub const IMAGE_2D_MAX_ELEMENTS: u32 = 0x3003;
    pub const IMAGE_2DA_MAX_ELEMENTS: u32 = 0x3004;
    pub const IMAGE_2DDEPTH_MAX_ELEMENTS: u32 = 0x3005;
    pub const IMAGE_2DADEPTH_MAX_ELEMENTS: u32 = 0x3006;
    pub const IMAGE_3D_MAX_ELEMENTS: u32 = 0x3007;
    pub const IMAGE_ARRAY_MAX_LAYERS: u32 = 0x3008;
    pub const MAX_IMAGE_RD_HANDLES: u32 = 0x3009;
    pub const MAX_IMAGE_RORW_HANDLES: u32 = 0x300a;
    pub const MAX_SAMPLER_HANDLERS: u32 = 0x300b;
    pub const IMAGE_LINEAR_ROW_PITCH_ALIGNMENT: u32 = 0x300c;
    pub const CHIP_ID: u32 = 0xa000;
    pub const CACHELINE_SIZE: u32 = 0xa001;
    pub const COMPUTE_UNIT_COUNT: u32 = 0xa002;
    pub const MAX_CLOCK_FREQUENCY: u32 = 0xa003;
    pub const DRIVER_NODE_ID: u32 = 0xa004;
    pub const BDFID: u32 = 0xa006;
    pub const MEMORY_WIDTH: u32 = 0xa007;
    pub const MEMORY_MAX_FREQUENCY: u32 = 0xa008;
    pub const PRODUCT_NAME: u32 = 0xa009;
    pub const MAX_WAVES_PER_CU: u32 = 0xa00a;
    pub const NUM_SIMDS_PER_CU: u32 = 0xa00b;
    pub const NUM_SHADER_ENGINES: u32 = 0xa00c;
    pub const NUM_SHADER_ARRAYS_PER_SE: u32 = 0xa00d;
    pub const HDP_FLUSH: u32 = 0xa00e;
    pub const DOMAIN: u32 = 0xa00f;
    pub const COOPERATIVE_QUEUES: u32 = 0xa010;
    pub const UUID: u32 = 0xa011;
    pub const ASIC_REVISION: u32 = 0xa012;
    pub const SVM_DIRECT_HOST_ACCESS: u32 = 0xa013;
    pub const COOPERATIVE_COMPUTE_UNIT_COUNT: u32 = 0xa014;
    pub const MEMORY_AVAIL: u32 = 0xa015;
    pub const TIMESTAMP_FREQUENCY: u32 = 0xa016;
    pub const NUM_SDMA_ENG: u32 = 0xa10a;
    pub const NUM_SDMA_XGMI_ENG: u32 = 0xa10b;
    pub const NUM_XCC: u32 = 0xa111;
    pub const NEAREST_CPU: u32 = 0xa113;
    pub const MEMORY_PROPERTIES: u32 = 0xa114;
    pub const AQL_EXTENSIONS: u32 = 0xa115;
    pub const SCRATCH_LIMIT_MAX: u32 = 0xa116;
    pub const SCRATCH_LIMIT_CURRENT: u32 = 0xa117;
}

/// `hsa_isa_info_t`.
pub mod isa {
    pub const NAME_LENGTH: u32 = 0;
    pub const NAME: u32 = 1;
}

/// `hsa_amd_memory_pool_info_t`.
pub mod pool {
    pub const SEGMENT: u32 = 0;
    pub const GLOBAL_FLAGS: u32 = 1;
    pub const SIZE: u32 = 2;
    pub const RUNTIME_ALLOC_ALLOWED: u32 = 5;
    pub const RUNTIME_ALLOC_GRANULE: u32 = 6;
    pub const RUNTIME_ALLOC_ALIGNMENT: u32 = 7;
    pub const ACCESSIBLE_BY_ALL: u32 = 15;
    pub const ALLOC_MAX_SIZE: u32 = 16;
    pub const LOCATION: u32 = 17;
    pub const RUNTIME_ALLOC_REC_GRANULE: u32 = 18;
}

/// `hsa_amd_agent_memory_pool_info_t`.
pub mod agent_pool {
    pub const ACCESS: u32 = 0;
    pub const NUM_LINK_HOPS: u32 = 1;
    pub const LINK_INFO: u32 = 2;
}
