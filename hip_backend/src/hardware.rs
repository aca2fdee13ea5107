//! Chooses between the machine's AMD GPU and the software GPU.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use crate::SetupError;

const AMD_PCI_VENDOR: &str = "0x1002";
const DISPLAY_CLASS: &str = "0x03";
const ACCELERATOR_CLASS: &str = "0x12";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gpu {
    Hardware,
    Software,
}

impl Gpu {
    /// Follows `CUDA_SHIM_DEVICE`. An AMD GPU that cannot be used is an error, never a silent fall to the CPU.
    pub fn choose() -> Result<Self, SetupError> {
        let choice = std::env::var_os("CUDA_SHIM_DEVICE").unwrap_or_default();
        let choice = choice.to_string_lossy();
        if cfg!(windows) { Self::choose_on_windows(&choice) } else { Self::choose_under(Path::new("/"), &choice) }
    }

    /// HIP comes with the Radeon driver there, and says itself if it finds no GPU.
    fn choose_on_windows(choice: &str) -> Result<Self, SetupError> {
        match choice {
            "soft" => Err(SetupError::NoSoftwareGpu),
            "gpu" | "auto" | "" => Ok(Self::Hardware),
            other => Err(SetupError::BadChoice(other.to_owned())),
        }
    }

    fn choose_under(root: &Path, choice: &str) -> Result<Self, SetupError> {
        let requires_hardware = match choice {
            "soft" => return Ok(Self::Software),
            "gpu" => true,
            "auto" | "" => false,
            other => return Err(SetupError::BadChoice(other.to_owned())),
        };
        match fs::File::options().read(true).write(true).open(root.join("dev/kfd")) {
            Ok(_) => Ok(Self::Hardware),
            Err(error) if error.kind() != ErrorKind::NotFound => Err(SetupError::NoAccess(error.to_string())),
            // Under WSL this stands for a GPU of any maker, so only the user can say that it is a Radeon.
            Err(_) if requires_hardware && root.join("dev/dxg").exists() => Ok(Self::Hardware),
            Err(_) if has_amd_gpu(root) => Err(SetupError::NoDriver),
            Err(_) if requires_hardware => Err(SetupError::NoHardware),
            Err(_) => Ok(Self::Software),
        }
    }
}

/// The machine's AMD GPUs, such as `gfx1100`, as Linux's driver lists them. This needs neither ROCm nor access to them.
pub fn architectures() -> Vec<String> {
    architectures_under(Path::new("/"))
}

fn architectures_under(root: &Path) -> Vec<String> {
    let of_node = |node: fs::DirEntry| {
        let properties = fs::read_to_string(node.path().join("properties")).ok()?;
        let version = properties.lines().find_map(|line| line.strip_prefix("gfx_target_version "))?;
        // A CPU has 0.
        let version = version.trim().parse::<u32>().ok().filter(|&version| version != 0)?;
        Some(format!("gfx{}{:x}{:x}", version / 10_000, version / 100 % 100, version % 100))
    };
    let nodes = fs::read_dir(root.join("sys/class/kfd/kfd/topology/nodes"));
    nodes.into_iter().flatten().flatten().filter_map(of_node).collect()
}

fn has_amd_gpu(root: &Path) -> bool {
    fs::read_dir(root.join("sys/bus/pci/devices")).into_iter().flatten().flatten().any(|device| {
        let starts_with = |file: &str, prefix: &str| {
            fs::read_to_string(device.path().join(file)).is_ok_and(|text| text.starts_with(prefix))
        };
        starts_with("vendor", AMD_PCI_VENDOR)
            && (starts_with("class", DISPLAY_CLASS) || starts_with("class", ACCELERATOR_CLASS))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn machine_with(vendor: &str, class: &str) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        let device = root.path().join("sys/bus/pci/devices/0000:03:00.0");
        fs::create_dir_all(&device).unwrap();
        fs::create_dir(root.path().join("dev")).unwrap();
        fs::write(device.join("vendor"), vendor).unwrap();
        fs::write(device.join("class"), class).unwrap();
        root
    }

    #[test]
    fn the_topology_names_each_gpu() {
        let root = tempfile::tempdir().unwrap();
        for (node, version) in [0, 110_501, 90_010, 120_001].into_iter().enumerate() {
            let folder = root.path().join(format!("sys/class/kfd/kfd/topology/nodes/{node}"));
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join("properties"), format!("simd_count 4\ngfx_target_version {version}\n")).unwrap();
        }
        let mut found = architectures_under(root.path());
        found.sort();
        assert_eq!(found, ["gfx1151", "gfx1201", "gfx90a"]);
    }

    #[test]
    fn without_an_amd_gpu_the_software_gpu_runs_unless_forbidden() {
        let root = machine_with("0x8086\n", "0x030000\n");
        assert_eq!(Gpu::choose_under(root.path(), "").unwrap(), Gpu::Software);
        assert!(matches!(Gpu::choose_under(root.path(), "gpu"), Err(SetupError::NoHardware)));
        assert!(matches!(Gpu::choose_under(root.path(), "cpu"), Err(SetupError::BadChoice(_))));
    }

    #[test]
    fn a_radeon_is_used_or_its_fault_is_named() {
        let root = machine_with("0x1002\n", "0x030000\n");
        let kfd = root.path().join("dev/kfd");
        assert!(matches!(Gpu::choose_under(root.path(), "auto"), Err(SetupError::NoDriver)));
        assert_eq!(Gpu::choose_under(root.path(), "soft").unwrap(), Gpu::Software);
        // Not even root can open a folder for writing.
        fs::create_dir(&kfd).unwrap();
        assert!(matches!(Gpu::choose_under(root.path(), "auto"), Err(SetupError::NoAccess(_))));
        fs::remove_dir(&kfd).unwrap();
        fs::write(&kfd, "").unwrap();
        assert_eq!(Gpu::choose_under(root.path(), "auto").unwrap(), Gpu::Hardware);
    }
}
