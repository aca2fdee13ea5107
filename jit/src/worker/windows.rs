//! The life of a worker on Windows. `unix.rs` has the same items.
//!
//! The supervisor's standard input is a two-way pipe to the host, which it shares with the compiling process. Its
//! standard output is a lifeline, on which nothing is ever sent: a read ends when the host hangs up or dies.
//! The compiling process is in a job, which dies with the supervisor.

use std::ffi::OsStr;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, PipeWriter, Read};
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsHandle, AsRawHandle, FromRawHandle, OwnedHandle, RawHandle};
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{env, thread};

use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, INVALID_HANDLE_VALUE, SetHandleInformation, WAIT_TIMEOUT};
use windows_sys::Win32::Storage::FileSystem::{FILE_FLAG_FIRST_PIPE_INSTANCE, PIPE_ACCESS_DUPLEX};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION,
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOB_OBJECT_LIMIT_PROCESS_MEMORY, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JobObjectExtendedLimitInformation, SetInformationJobObject, TerminateJobObject,
};
use windows_sys::Win32::System::Pipes::{CreateNamedPipeW, PIPE_REJECT_REMOTE_CLIENTS, PeekNamedPipe};
use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};
use windows_sys::Win32::System::Threading::{
    CreateProcessW, DETACHED_PROCESS, DeleteProcThreadAttributeList, EXTENDED_STARTUPINFO_PRESENT,
    InitializeProcThreadAttributeList, PROC_THREAD_ATTRIBUTE_HANDLE_LIST, PROCESS_INFORMATION, STARTF_USESTDHANDLES,
    STARTUPINFOEXW, UpdateProcThreadAttribute, WaitForSingleObject,
};

use super::workspace::{End, Workspace, supervise_in_workspace};
use super::{SUBCOMMAND, server};

/// Set for the compiling process, which is the same program as its supervisor.
const IS_SUPERVISED: &str = "CUDA_SHIM_SUPERVISED";
/// Holds a supervisor's last words, so that it never waits for a host that is still sending.
const PIPE_BYTES: u32 = 1 << 16;
const LONGEST_SLEEP: Duration = Duration::from_millis(5);

pub type Channel = File;

/// The host's end. Dropping it ends the worker.
pub struct Connection {
    pub channel: Channel,
    lifeline: Option<PipeWriter>,
    supervisor: OwnedHandle,
}

impl Connection {
    /// A pipe takes no timeout. The compiling process reads each request at once, and sends each answer whole.
    pub fn start(command: &Path, _timeout: Duration) -> io::Result<Self> {
        let (channel, workers_channel) = two_way_pipe()?;
        let (workers_lifeline, lifeline) = io::pipe()?;
        let supervisor =
            start_supervisor(command, [workers_channel.as_raw_handle(), workers_lifeline.as_raw_handle()])?;
        Ok(Self { channel, lifeline: Some(lifeline), supervisor })
    }

    /// The worker's end counts as an answer.
    pub fn answers_within(&self, patience: Duration) -> bool {
        let start = Instant::now();
        loop {
            let mut bytes = 0;
            // SAFETY: both handles are open, and the count goes to a local.
            let is_silent = unsafe {
                PeekNamedPipe(self.channel.as_raw_handle(), null_mut(), 0, null_mut(), &mut bytes, null_mut()) != 0
                    && bytes == 0
                    && WaitForSingleObject(self.supervisor.as_raw_handle(), 0) == WAIT_TIMEOUT
            };
            if !is_silent || start.elapsed() >= patience {
                return !is_silent;
            }
            thread::sleep((start.elapsed() / 16).min(LONGEST_SLEEP));
        }
    }

    /// Ends the worker, whose last words can still be read.
    pub fn hang_up(&mut self) {
        self.lifeline = None;
    }
}

/// It has one instance, so if another process connected first, this fails.
fn two_way_pipe() -> io::Result<(File, File)> {
    let name = format!(r"\\.\pipe\cuda-shim-{}-{:x}", std::process::id(), RandomState::new().hash_one(()));
    let (access, mode) = (PIPE_ACCESS_DUPLEX | FILE_FLAG_FIRST_PIPE_INSTANCE, PIPE_REJECT_REMOTE_CLIENTS);
    // SAFETY: the name ends in NUL, and the handle is new.
    let ours = unsafe {
        owned(CreateNamedPipeW(wide(name.as_ref()).as_ptr(), access, mode, 1, PIPE_BYTES, PIPE_BYTES, 0, null()))
    }?;
    Ok((ours.into(), File::options().read(true).write(true).open(name)?))
}

/// The standard library's `Command` would hand over every inheritable handle of the host, and not only these.
fn start_supervisor(command: &Path, standard_handles: [RawHandle; 2]) -> io::Result<OwnedHandle> {
    let mut line =
        wide(&["\"".as_ref(), command.as_os_str(), "\" ".as_ref(), SUBCOMMAND.as_ref()].join(OsStr::new("")));
    // A process keeps its working folder from being removed.
    let (program, folder) = (wide(command.as_os_str()), wide(command.parent().unwrap_or(command).as_os_str()));
    let mut startup = STARTUPINFOEXW::default();
    startup.StartupInfo.cb = size_of_val(&startup) as u32;
    startup.StartupInfo.dwFlags = STARTF_USESTDHANDLES;
    [startup.StartupInfo.hStdInput, startup.StartupInfo.hStdOutput] = standard_handles;
    let (mut attributes, mut started) = ([0_usize; 32], PROCESS_INFORMATION::default());
    let (mut attribute_bytes, list) = (size_of_val(&attributes), attributes.as_mut_ptr().cast());
    startup.lpAttributeList = list;
    // SAFETY: the handles are open, the strings end in NUL, the list and what it points to outlive its deletion,
    // and the two handles that come back are new.
    unsafe {
        for handle in standard_handles {
            check(SetHandleInformation(handle, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT))?;
        }
        check(InitializeProcThreadAttributeList(list, 1, 0, &mut attribute_bytes))?;
        let (kind, handles) = (PROC_THREAD_ATTRIBUTE_HANDLE_LIST as usize, standard_handles.as_ptr().cast());
        let (bytes, flags) = (size_of_val(&standard_handles), DETACHED_PROCESS | EXTENDED_STARTUPINFO_PRESENT);
        let outcome =
            check(UpdateProcThreadAttribute(list, 0, kind, handles, bytes, null_mut(), null())).and_then(|()| {
                let (program, line, folder) = (program.as_ptr(), line.as_mut_ptr(), folder.as_ptr());
                let startup = (&raw const startup).cast();
                check(CreateProcessW(program, line, null(), null(), 1, flags, null(), folder, startup, &mut started))
            });
        DeleteProcThreadAttributeList(list);
        outcome?;
        drop(owned(started.hThread));
        owned(started.hProcess)
    }
}

/// Serves the host at the other end of standard input.
///
/// # Safety
/// Nothing is required here. On Linux the process must have one thread.
pub unsafe fn main() -> io::Result<()> {
    let host = File::from(io::stdin().as_handle().try_clone_to_owned()?);
    if env::var_os(IS_SUPERVISED).is_none() {
        supervise_in_workspace(&host, |workspace| supervise(&host, workspace));
    } else if server::serve(&host) != 0 {
        return Err(io::Error::other("the compiling thread failed"));
    }
    Ok(())
}

fn supervise(host: &Channel, workspace: &Workspace) -> io::Result<End> {
    let mut lifeline = File::from(io::stdout().as_handle().try_clone_to_owned()?);
    let job = Arc::new(create_job(workspace.memory_limit_bytes())?);
    let mut command = Command::new(env::current_exe()?);
    command.arg(SUBCOMMAND).env(IS_SUPERVISED, "1").creation_flags(DETACHED_PROCESS);
    for (name, value) in workspace.environment() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    let mut child = command.stdin(host.try_clone()?).stdout(Stdio::null()).stderr(workspace.create_log()?).spawn()?;
    // SAFETY: both handles are open.
    check(unsafe { AssignProcessToJobObject(job.as_raw_handle(), child.as_raw_handle()) })
        .inspect_err(|_| drop(child.kill()))?;

    static HAS_HOST_LEFT: AtomicBool = AtomicBool::new(false);
    let watchers_job = job.clone();
    thread::Builder::new().spawn(move || {
        lifeline.read_exact(&mut [0]).ok();
        HAS_HOST_LEFT.store(true, Ordering::SeqCst);
        end(&watchers_job);
    })?;
    workspace.remove_abandoned_ones();
    let status = child.wait()?;
    end(&job);
    Ok(if HAS_HOST_LEFT.load(Ordering::SeqCst) { End::Dismissed } else { End::Died(status) })
}

/// Its processes die when its last handle is closed, and show no dialog when they crash.
fn create_job(memory_bytes: u64) -> io::Result<OwnedHandle> {
    let mut limits =
        JOBOBJECT_EXTENDED_LIMIT_INFORMATION { ProcessMemoryLimit: memory_bytes as usize, ..Default::default() };
    limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
        | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION
        | JOB_OBJECT_LIMIT_PROCESS_MEMORY;
    let (kind, bytes) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
    // SAFETY: the handle is new, and the limits have the kind and the size given.
    unsafe {
        let job = owned(CreateJobObjectW(null(), null()))?;
        check(SetInformationJobObject(job.as_raw_handle(), kind, (&raw const limits).cast(), bytes)).map(|()| job)
    }
}

fn end(job: &OwnedHandle) {
    // SAFETY: the handle is open.
    unsafe { TerminateJobObject(job.as_raw_handle(), 1) };
}

pub fn machine_memory_bytes() -> u64 {
    let mut status = MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
    // SAFETY: the result goes to a local, which states its size.
    unsafe { GlobalMemoryStatusEx(&mut status) };
    status.ullTotalPhys
}

/// For temporary files, if the usual folder cannot be used.
pub fn spare_folders() -> Vec<PathBuf> {
    crate::private_files::users_cache_folder().into_iter().collect()
}

/// The file that this process's standard error goes to.
pub fn own_log() -> io::Result<std::fs::File> {
    Ok(std::os::windows::io::AsHandle::as_handle(&io::stderr()).try_clone_to_owned()?.into())
}

/// Windows fails an allocation instead.
pub fn was_killed(_status: ExitStatus) -> bool {
    false
}

fn wide(text: &OsStr) -> Vec<u16> {
    text.encode_wide().chain([0]).collect()
}

fn check(is_success: i32) -> io::Result<()> {
    if is_success != 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// # Safety
/// `handle` must be the result of the last system call, and have no other owner.
unsafe fn owned(handle: RawHandle) -> io::Result<OwnedHandle> {
    check((!handle.is_null() && handle != INVALID_HANDLE_VALUE).into())?;
    // SAFETY: the caller vouches for it.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}
