//! The host, the devices and their memory pools, as HIP discovers them.

use super::{Out, Result, Status, Visitor, exports, visit};
use crate::config::CONFIG;
use crate::device::{self, allocate, clock};

const ISA_NAME: &str = "amdgcn-amd-amdhsa--gfx1100";
pub const LARGEST_QUEUE: u32 = 1 << 17;

#[derive(Clone, Copy, PartialEq)]
pub enum Agent {
    Cpu,
    Gpu(usize),
}

impl Agent {
    pub fn from_handle(handle: u64) -> Result<Agent> {
        Agent::all().find(|agent| agent.handle() == handle).ok_or(Status::INVALID_AGENT)
    }

    fn all() -> impl Iterator<Item = Agent> {
        std::iter::once(Agent::Cpu).chain((0..CONFIG.devices).map(Agent::Gpu))
    }

    fn node(self) -> u32 {
        self.device().map_or(0, |device| device as u32 + 1)
    }

    pub fn handle(self) -> u64 {
        0x100 * (u64::from(self.node()) + 1)
    }

    pub fn device(self) -> Option<usize> {
        match self {
            Agent::Cpu => None,
            Agent::Gpu(device) => Some(device),
        }
    }

    fn pools(self) -> impl Iterator<Item = Pool> {
        let flags = if self == Agent::Cpu { [FINE, FINE | KERNEL_ARGUMENTS, COARSE] } else { [COARSE, FINE, GROUP] };
        flags.into_iter().map(move |flags| Pool { agent: self, flags })
    }
}

pub fn device_of(handle: u64) -> Result<usize> {
    Agent::from_handle(handle)?.device().ok_or(Status::INVALID_AGENT)
}

/// `hsa_amd_memory_pool_global_flag_t`. The LDS pool has none.
const GROUP: u32 = 0;
const KERNEL_ARGUMENTS: u32 = 1;
pub const FINE: u32 = 2;
pub const COARSE: u32 = 4;

#[derive(Clone, Copy)]
pub struct Pool {
    pub agent: Agent,
    flags: u32,
}

impl Pool {
    pub fn from_handle(handle: u64) -> Result<Pool> {
        Agent::all().flat_map(Agent::pools).find(|pool| pool.handle() == handle).ok_or(Status::INVALID_ARGUMENT)
    }

    fn handle(self) -> u64 {
        self.agent.handle() + 0x10 + u64::from(self.flags)
    }

    pub fn is_allocatable(self) -> bool {
        self.flags != GROUP
    }

    fn size(self) -> u64 {
        match self.agent {
            Agent::Cpu => allocate::host_memory_bytes(),
            Agent::Gpu(_) if self.flags == GROUP => device::LDS_BYTES.into(),
            Agent::Gpu(_) => CONFIG.memory_bytes,
        }
    }
}

/// `hsa_amd_memory_pool_link_info_t`.
#[repr(C)]
struct Link {
    latency_and_bandwidth: [u32; 4],
    atomics_32: bool,
    atomics_64: bool,
    coherent: bool,
    kind: u32,
    numa_distance: u32,
}

/// A bit for each `hsa_extension_t`.
fn extensions(agent: Agent) -> [u8; 128] {
    const IMAGES: u8 = 1 << 1;
    std::array::from_fn(|byte| if byte == 0 && agent != Agent::Cpu && CONFIG.images { IMAGES } else { 0 })
}

/// Attribute numbers are those of `hsa_agent_info_t` and `hsa_amd_agent_info_t`.
fn agent_info(agent: Agent, attribute: u32, value: Out) -> Result {
    let gpu = agent != Agent::Cpu;
    let number = match attribute {
        0 => return value.answer_text::<64>(if gpu { "gfx1100" } else { "CPU" }),
        1 => return value.answer_text::<64>(if gpu { "AMD" } else { "CPU" }),
        2 => gpu.into(),    // FEATURE: kernel dispatch
        4 => (!gpu).into(), // PROFILE: base, or full
        6 => 32,            // WAVEFRONT_SIZE
        7 => return value.answer([device::MOST_THREADS as u16; 3]),
        8 => device::MOST_THREADS,
        9 => return value.answer([u32::MAX; 3]), // GRID_MAX_DIM
        10 => u32::MAX,                          // GRID_MAX_SIZE
        12 => 128,                               // QUEUES_MAX
        13 => 64,                                // QUEUE_MIN_SIZE
        14 => LARGEST_QUEUE,
        16 | 0xa004 => agent.node(),
        17 => gpu.into(),                                        // DEVICE
        18 => return value.answer([32u32 << 10, 6 << 20, 0, 0]), // CACHE_SIZE
        20 => return value.answer(extensions(agent)),
        21 | 22 => return value.answer(1u16), // VERSION
        0x3000..=0x300c if gpu => return super::images::limit(attribute, value),
        0xa000 => 0x744c, // CHIP_ID: Navi 31
        0xa001 => 128,    // CACHELINE_SIZE
        0xa002 | 0xa014 => device::COMPUTE_UNITS,
        0xa003 | 0xa008 => clock::SHADER_MHZ,
        0xa006 => agent.node() << 8, // BDFID
        0xa007 => 128,               // MEMORY_WIDTH
        0xa009 => return value.answer_text::<64>(if gpu { "Software GPU (gfx1100)" } else { "CPU" }),
        0xa00a => device::WAVES_PER_COMPUTE_UNIT,
        0xa00b => 2,                              // NUM_SIMDS_PER_CU
        0xa00c | 0xa00d | 0xa111 => 1,            // shader engines, arrays and dies
        0xa00e => return value.answer([0u64; 2]), // HDP_FLUSH
        0xa00f | 0xa012 | 0xa10b => 0,            // DOMAIN, ASIC_REVISION, NUM_SDMA_XGMI_ENG
        0xa010 => return value.answer(gpu),       // COOPERATIVE_QUEUES
        0xa011 => return value.answer_text::<21>(&format!("GPU-50f7{:012x}", agent.node())),
        0xa013 => return value.answer(false), // SVM_DIRECT_HOST_ACCESS
        0xa015 => return value.answer(allocate::available(agent.device().ok_or(Status::INVALID_ARGUMENT)?)),
        0xa016 => return value.answer(clock::REALTIME_HZ),
        0xa10a => 2, // NUM_SDMA_ENG
        0xa113 => return value.answer(Agent::Cpu.handle()),
        0xa114 | 0xa115 => return value.answer([0u8; 8]), // MEMORY_PROPERTIES, AQL_EXTENSIONS
        0xa116 => return value.answer(CONFIG.memory_bytes), // SCRATCH_LIMIT_MAX
        0xa117 => return value.answer(0u64), // SCRATCH_LIMIT_CURRENT: no queue keeps scratch for reclaiming
        _ => return Err(Status::INVALID_ARGUMENT),
    };
    value.answer::<u32>(number)
}

exports! {
    fn hsa_iterate_agents(visitor: Option<Visitor>, data: usize) {
        visit(Agent::all().map(Agent::handle), visitor, data)
    }

    fn hsa_agent_get_info(agent: u64, attribute: u32, value: Out) {
        agent_info(Agent::from_handle(agent)?, attribute, value)
    }

    fn hsa_agent_extension_supported(extension: u16, agent: u64, _major: u16, _minor: u16, supported: Out<bool>) {
        let byte = extensions(Agent::from_handle(agent)?).get(usize::from(extension / 8)).copied();
        supported.set(byte.unwrap_or(0) >> (extension % 8) & 1 == 1)
    }

    fn hsa_agent_iterate_isas(agent: u64, visitor: Option<Visitor>, data: usize) {
        visit(Agent::from_handle(agent)?.device().map(|_| 1100), visitor, data)
    }

    fn hsa_isa_get_info_alt(_isa: u64, attribute: u32, value: Out) {
        match attribute {
            0 => value.answer(ISA_NAME.len() as u32 + 1),
            1 => value.answer_text::<{ ISA_NAME.len() + 1 }>(ISA_NAME),
            _ => Err(Status::INVALID_ARGUMENT),
        }
    }

    /// Concerns only the caches of integrated GPUs.
    fn hsa_amd_coherency_set_type(agent: u64, _kind: u32) {
        device_of(agent).map(drop)
    }

    /// ROCr refuses it like this on a GPU that cannot reclaim scratch asynchronously, as no Radeon can.
    fn hsa_amd_agent_set_async_scratch_limit(agent: u64, _bytes: u64) {
        device_of(agent).and(Err(Status::INVALID_ARGUMENT))
    }

    fn hsa_amd_agent_iterate_memory_pools(agent: u64, visitor: Option<Visitor>, data: usize) {
        visit(Agent::from_handle(agent)?.pools().map(Pool::handle), visitor, data)
    }

    fn hsa_amd_memory_pool_get_info(pool: u64, attribute: u32, value: Out) {
        let pool = Pool::from_handle(pool)?;
        match attribute {
            0 => value.answer(if pool.is_allocatable() { 0u32 } else { 3 }), // SEGMENT: global, or group
            1 => value.answer(pool.flags),
            2 | 16 => value.answer(pool.size()),
            5 => value.answer(pool.is_allocatable()),
            6 | 7 | 18 => value.answer(device::PAGE), // granules and alignment
            15 => value.answer(pool.agent == Agent::Cpu), // ACCESSIBLE_BY_ALL
            17 => value.answer(u32::from(pool.agent != Agent::Cpu)), // LOCATION
            _ => Err(Status::INVALID_ARGUMENT),
        }
    }

    fn hsa_amd_agent_memory_pool_get_info(agent: u64, pool: u64, attribute: u32, value: Out) {
        const NEVER: u32 = 0;
        const BY_DEFAULT: u32 = 1;
        const ON_REQUEST: u32 = 2;
        const PCIE: u32 = 2;
        let (agent, pool) = (Agent::from_handle(agent)?, Pool::from_handle(pool)?);
        let reachable = agent != Agent::Cpu && pool.is_allocatable();
        match attribute {
            0 if agent == pool.agent => value.answer(BY_DEFAULT),
            0 => value.answer(if reachable { ON_REQUEST } else { NEVER }),
            1 => value.answer(u32::from(agent != pool.agent && reachable)), // NUM_LINK_HOPS
            2 => value.answer(Link {
                latency_and_bandwidth: [0; 4],
                atomics_32: true,
                atomics_64: true,
                coherent: false,
                kind: PCIE,
                numa_distance: 20,
            }),
            _ => Err(Status::INVALID_ARGUMENT),
        }
    }
}
