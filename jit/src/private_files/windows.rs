//! Privacy by owner and access list.

use std::ffi::c_void;
use std::fs::{File, OpenOptions};
use std::os::windows::ffi::OsStrExt;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::{env, io};

use once_cell::sync::OnceCell;
use windows_sys::Win32::Foundation::{GENERIC_ALL, GENERIC_READ, GENERIC_WRITE, LocalFree};
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidA, ConvertStringSecurityDescriptorToSecurityDescriptorA, GetSecurityInfo, SDDL_REVISION_1,
    SE_FILE_OBJECT,
};
use windows_sys::Win32::Security::{
    ACCESS_ALLOWED_ACE, DACL_SECURITY_INFORMATION, GetAce, GetTokenInformation, OWNER_SECURITY_INFORMATION, PSID,
    SECURITY_ATTRIBUTES, TOKEN_QUERY, TOKEN_USER, TokenUser,
};
use windows_sys::Win32::Storage::FileSystem::{
    CreateDirectoryW, DELETE, FILE_APPEND_DATA, FILE_DELETE_CHILD, FILE_FLAG_BACKUP_SEMANTICS,
    FILE_FLAG_OPEN_REPARSE_POINT, FILE_WRITE_ATTRIBUTES, FILE_WRITE_DATA, READ_CONTROL, WRITE_DAC, WRITE_OWNER,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

use super::Access;

/// The system and the administrators, who can take any file anyway, and two names for a file's own owner.
const TRUSTED: [&str; 4] = ["S-1-5-18", "S-1-5-32-544", "S-1-3-0", "S-1-3-4"];
const CHANGING_RIGHTS: u32 = GENERIC_ALL
    | GENERIC_WRITE
    | FILE_WRITE_DATA
    | FILE_APPEND_DATA
    | FILE_DELETE_CHILD
    | DELETE
    | WRITE_DAC
    | WRITE_OWNER;
const ALLOWING_ENTRY: u8 = 0;
const DENYING_ENTRY: u8 = 1;

/// Memory that a system call handed over.
struct Local(*mut c_void);

impl Drop for Local {
    fn drop(&mut self) {
        // SAFETY: this is its only owner, and null is allowed.
        unsafe { LocalFree(self.0) };
    }
}

fn check(is_success: i32) -> io::Result<()> {
    if is_success != 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

pub fn users_cache_folder() -> Option<PathBuf> {
    let named = env::var_os("LOCALAPPDATA").and_then(|path| std::path::absolute(path).ok());
    named.or_else(|| Some(env::home_dir()?.join(r"AppData\Local")))
}

/// The folder takes no rights from its parent, and its files take the folder's.
pub fn create_folder(path: &Path) -> io::Result<()> {
    let text = format!("D:P(A;OICI;FA;;;{})(A;OICI;FA;;;SY)\0", user()?);
    let path: Vec<u16> = path.as_os_str().encode_wide().chain([0]).collect();
    let mut descriptor = Local(null_mut());
    // SAFETY: both strings end in NUL, and the descriptor outlives its use.
    unsafe {
        let convert = ConvertStringSecurityDescriptorToSecurityDescriptorA;
        check(convert(text.as_ptr(), SDDL_REVISION_1, &mut descriptor.0, null_mut()))?;
        let attributes = SECURITY_ATTRIBUTES {
            nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
            lpSecurityDescriptor: descriptor.0,
            bInheritHandle: 0,
        };
        check(CreateDirectoryW(path.as_ptr(), &attributes))
    }
}

pub fn open_folder(path: &Path) -> io::Result<File> {
    File::options().access_mode(READ_CONTROL).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)
}

/// Follows no link.
pub fn open(path: &Path, mut options: OpenOptions, access: Access) -> io::Result<File> {
    options.custom_flags(FILE_FLAG_OPEN_REPARSE_POINT);
    if access == Access::Read
        && let Ok(file) = options.clone().access_mode(GENERIC_READ | FILE_WRITE_ATTRIBUTES).open(path)
    {
        return Ok(file);
    }
    options.open(path)
}

pub fn is_private(file: &File) -> io::Result<bool> {
    let user = user()?;
    let (mut owner, mut list, mut descriptor) = (null_mut(), null_mut(), Local(null_mut()));
    let (file, parts) = (file.as_raw_handle(), OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION);
    // SAFETY: the owner and the list lie in the descriptor, which lives to the end. Every kind of entry starts with a
    // header and a mask, and the account is read only from the kind that has it next.
    unsafe {
        let is_trusted = |account| name_of(account).is_ok_and(|name| name == user || TRUSTED.contains(&&*name));
        match GetSecurityInfo(
            file,
            SE_FILE_OBJECT,
            parts,
            &mut owner,
            null_mut(),
            &mut list,
            null_mut(),
            &mut descriptor.0,
        ) {
            0 => {}
            code => return Err(io::Error::from_raw_os_error(code as i32)),
        }
        // Without a list, as on FAT, everyone has every right.
        if owner.is_null() || list.is_null() || !is_trusted(owner) {
            return Ok(false);
        }
        for index in 0..(*list).AceCount {
            let mut entry = null_mut();
            check(GetAce(list, index.into(), &mut entry))?;
            let entry = entry.cast::<ACCESS_ALLOWED_ACE>();
            let is_harmless = match (*entry).Header.AceType {
                _ if (*entry).Mask & CHANGING_RIGHTS == 0 => true,
                DENYING_ENTRY => true,
                ALLOWING_ENTRY => is_trusted((&raw mut (*entry).SidStart).cast()),
                _ => false,
            };
            if !is_harmless {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

pub fn largest_file_bytes() -> u64 {
    u64::MAX
}

/// Such as `S-1-5-21-0-0-0-1000`.
fn user() -> io::Result<&'static str> {
    static USER: OnceCell<String> = OnceCell::new();
    let find = || {
        let (mut token, mut answer, mut bytes) = (null_mut(), [0_u64; 32], 0);
        // SAFETY: the token is new and ours. The answer's buffer is aligned, has the size given, and holds the account.
        unsafe {
            check(OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &mut token))?;
            let _owner = OwnedHandle::from_raw_handle(token);
            let room = size_of_val(&answer) as u32;
            check(GetTokenInformation(token, TokenUser, answer.as_mut_ptr().cast(), room, &mut bytes))?;
            name_of((*answer.as_ptr().cast::<TOKEN_USER>()).User.Sid)
        }
    };
    USER.get_or_try_init(find).map(String::as_str)
}

/// # Safety
/// `account` must point to a security identifier.
unsafe fn name_of(account: PSID) -> io::Result<String> {
    let mut text = Local(null_mut());
    // SAFETY: the caller vouches for the identifier, and success gives a C string.
    unsafe {
        check(ConvertSidToStringSidA(account, (&raw mut text.0).cast()))?;
        Ok(std::ffi::CStr::from_ptr(text.0.cast()).to_string_lossy().into_owned())
    }
}
