//! Which of HIP's devices a program sees, and in what order: `CUDA_DEVICE_ORDER` and `CUDA_VISIBLE_DEVICES`.

use std::cmp::Reverse;
use std::env;

use hip_backend::hip;

use super::Device;
use crate::abi::Code;
use crate::error::{Error, Result};

pub fn visible(all: &[hip::Device]) -> Result<Vec<Device>> {
    let mut supported = Vec::new();
    let mut refusal: Error = Code::NO_DEVICE.because("HIP sees no GPU. Run `cuda-shim doctor`.");
    for &device in all {
        let properties = device.properties()?;
        match properties.arch.parse::<jit::Target>() {
            Ok(target) => supported.push((device, properties, target)),
            Err(error) => refusal = error.into(),
        }
    }
    if supported.is_empty() {
        return Err(refusal);
    }
    let by_bus = env::var_os("CUDA_DEVICE_ORDER").is_some_and(|order| order == "PCI_BUS_ID");
    supported.sort_by_key(|(_, gpu, _)| (Reverse((!by_bus).then(|| speed(gpu))), gpu.pci_address));

    if let Some(list) = env::var_os("CUDA_VISIBLE_DEVICES") {
        let list = list.to_string_lossy();
        let uuids: Vec<_> = supported.iter().map(|(_, gpu, _)| gpu.uuid).collect();
        supported = selection(&list, &uuids).into_iter().map(|index| supported[index].clone()).collect();
        if supported.is_empty() {
            return Err(
                Code::NO_DEVICE.because(format!("CUDA_VISIBLE_DEVICES is `{list}`, which leaves no GPU visible."))
            );
        }
    }
    Ok(supported
        .into_iter()
        .zip(0..)
        .map(|((hip, gpu, target), ordinal)| Device::new(ordinal, hip, gpu, target))
        .collect())
}

fn speed(gpu: &hip::Properties) -> impl Ord + use<> {
    (!gpu.integrated, u64::from(gpu.multiprocessors) * u64::from(gpu.clock_khz))
}

/// The list ends at its first item that names no device. One that names a device twice names none.
fn selection(list: &str, uuids: &[[u8; 16]]) -> Vec<usize> {
    let index_of = |item: &str| match item.trim().strip_prefix("GPU-") {
        None => item.trim().parse().ok().filter(|&index| index < uuids.len()),
        Some(prefix) => {
            let prefix = prefix.replace('-', "").to_lowercase();
            let mut matches = (0..uuids.len())
                .filter(|&index| format!("{:032x}", u128::from_be_bytes(uuids[index])).starts_with(&prefix));
            matches.next().filter(|_| matches.next().is_none())
        }
    };
    let chosen: Vec<usize> = list.split(',').map_while(index_of).collect();
    let has_repeats = (1..chosen.len()).any(|end| chosen[..end].contains(&chosen[end]));
    if has_repeats { Vec::new() } else { chosen }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_read_as_the_programming_guide_says() {
        let uuids = [[0xab; 16], [0xac; 16], [0x11; 16]];
        assert_eq!(selection("2,1", &uuids), [2, 1]);
        assert_eq!(selection("0,2,-1,1", &uuids), [0, 2]);
        assert_eq!(selection("GPU-acacacac-ac,0", &uuids), [1, 0]);
        for none in ["", "3", "0,0", "GPU-a"] {
            assert_eq!(selection(none, &uuids), [0_usize; 0], "{none}");
        }
    }
}
