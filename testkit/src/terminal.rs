//! Runs a program as a person at a terminal would.

use std::fs::File;
use std::io::Read;
use std::os::fd::{FromRawFd, OwnedFd};
use std::process::Command;
use std::ptr::{null, null_mut};

/// What a terminal shows of both streams.
pub fn on_a_terminal(mut command: Command) -> String {
    let (mut screen, mut device) = (0, 0);
    // SAFETY: the two descriptors go to locals, and are new if the call succeeds.
    let (mut screen, device) = unsafe {
        assert_eq!(libc::openpty(&mut screen, &mut device, null_mut(), null(), null()), 0);
        for descriptor in [screen, device] {
            libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
        }
        (File::from_raw_fd(screen), OwnedFd::from_raw_fd(device))
    };
    let mut child = command.stdout(device.try_clone().unwrap()).stderr(device).spawn().unwrap();
    drop(command);
    let mut shown = Vec::new();
    // A terminal ends with an error.
    screen.read_to_end(&mut shown).ok();
    assert!(child.wait().unwrap().success());
    String::from_utf8(shown).unwrap()
}
