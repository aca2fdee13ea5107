//! How each Linux distribution installs its own ROCm.

/// By the names in `ID` and `ID_LIKE` of `os-release`.
const COMMANDS: [(&[&str], &str); 5] = [
    (&["arch"], "run `sudo pacman -S hip-runtime-amd`"),
    (&["fedora", "rhel"], "run `sudo dnf install rocm-hip`"),
    (&["suse", "opensuse"], "run `sudo zypper install libamdhip64-7`"),
    (&["gentoo"], "run `sudo emerge dev-util/hip`"),
    (&["debian", "ubuntu"], "add AMD's ROCm repository to apt and run `sudo apt install rocm-hip-runtime`"),
];

pub fn how_to_install_rocm() -> &'static str {
    command_for(&std::fs::read_to_string("/etc/os-release").unwrap_or_default())
}

fn command_for(os_release: &str) -> &'static str {
    let values = os_release.lines().filter_map(|line| line.strip_prefix("ID=").or(line.strip_prefix("ID_LIKE=")));
    let mut names = values.flat_map(|value| value.trim_matches(['"', '\'']).split(' '));
    let known = names.find_map(|name| COMMANDS.iter().find(|(names, _)| names.contains(&name)));
    known.map_or("install your distribution's HIP runtime, and set ROCM_PATH to it", |(_, command)| command)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_derivative_gets_its_parents_command() {
        assert!(command_for("NAME=\"Linux Mint\"\nID=linuxmint\nID_LIKE=\"ubuntu debian\"\n").contains("apt install"));
        assert!(command_for("VERSION_ID=44\nID=fedora\n").contains("dnf install"));
        assert!(command_for("ID=cachyos\nID_LIKE=arch\n").contains("pacman"));
        assert!(command_for("ID=nixos\n").contains("ROCM_PATH"));
    }
}
