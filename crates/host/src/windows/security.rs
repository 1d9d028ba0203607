//! Keeping things to administrators.

use std::io;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::ptr::null_mut;

use regent_process::os::{check, own, wide};
use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::Security::Authorization::{
    ConvertStringSecurityDescriptorToSecurityDescriptorW, GetNamedSecurityInfoW, SDDL_REVISION_1,
    SE_FILE_OBJECT,
};
use windows_sys::Win32::Security::{
    EqualSid, GetTokenInformation, IsWellKnownSid, OWNER_SECURITY_INFORMATION, PSECURITY_DESCRIPTOR, PSID,
    SECURITY_ATTRIBUTES, TOKEN_QUERY, TOKEN_USER, TokenUser, WinBuiltinAdministratorsSid, WinLocalSystemSid,
};
use windows_sys::Win32::Storage::FileSystem::CreateDirectoryW;
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

/// Everything for the Administrators group and the system, nothing from the parent, and the same for children.
const ADMINISTRATORS_ONLY: &str = "D:P(A;OICI;GA;;;BA)(A;OICI;GA;;;SY)";

struct Descriptor(PSECURITY_DESCRIPTOR);

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: it is null, or Windows allocated it for us to free this way.
        unsafe { LocalFree(self.0) };
    }
}

/// The attributes are valid during `create`.
pub(super) fn for_administrators<T>(
    create: impl FnOnce(*mut SECURITY_ATTRIBUTES) -> io::Result<T>,
) -> io::Result<T> {
    let (text, mut descriptor) = (wide(ADMINISTRATORS_ONLY), Descriptor(null_mut()));
    // SAFETY: the text ends in a zero, and `descriptor` takes the result.
    check(unsafe {
        ConvertStringSecurityDescriptorToSecurityDescriptorW(
            text.as_ptr(),
            SDDL_REVISION_1,
            &mut descriptor.0,
            null_mut(),
        )
    })?;
    let length = size_of::<SECURITY_ATTRIBUTES>() as u32;
    create(&mut SECURITY_ATTRIBUTES {
        nLength: length,
        lpSecurityDescriptor: descriptor.0,
        bInheritHandle: 0,
    })
}

/// Any user may create a folder in ProgramData, so one that exists is taken only from a trusted owner.
pub(super) fn claim_directory(path: &Path) -> io::Result<()> {
    let name = wide(path);
    // SAFETY: the name ends in a zero, and the attributes are valid during the call.
    match for_administrators(|attributes| check(unsafe { CreateDirectoryW(name.as_ptr(), attributes) })) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
        outcome => return outcome,
    }
    check_owner(path)
}

pub(super) fn check_owner(path: &Path) -> io::Result<()> {
    let name = wide(path);
    let (mut owner, mut descriptor) = (null_mut(), Descriptor(null_mut()));
    let (name, wanted, none) = (name.as_ptr(), OWNER_SECURITY_INFORMATION, null_mut::<()>());
    // SAFETY: the name ends in a zero, and `owner` points into `descriptor`, which outlives its use.
    let is_trusted = unsafe {
        match GetNamedSecurityInfoW(
            name,
            SE_FILE_OBJECT,
            wanted,
            &mut owner,
            none.cast(),
            none.cast(),
            none.cast(),
            &mut descriptor.0,
        ) {
            0 => !owner.is_null() && is_trusted(owner)?,
            code => return Err(io::Error::from_raw_os_error(code as i32)),
        }
    };
    let remedy = "another user owns it; give it to the Administrators group, or remove it";
    is_trusted.then_some(()).ok_or_else(|| io::Error::other(remedy))
}

/// # Safety
/// `owner` is a valid SID.
unsafe fn is_trusted(owner: PSID) -> io::Result<bool> {
    // Room for a `TOKEN_USER` and the longest SID.
    let (mut token, mut buffer, mut size) = (null_mut(), [0_usize; 32], 0);
    // SAFETY: the token is new, and the buffer is aligned, of the given size, and filled before it is read.
    unsafe {
        check(OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &mut token))?;
        let (token, room) = (own(token)?, size_of_val(&buffer) as u32);
        check(GetTokenInformation(
            token.as_raw_handle(),
            TokenUser,
            buffer.as_mut_ptr().cast(),
            room,
            &mut size,
        ))?;
        let is_ours = EqualSid(owner, (*buffer.as_ptr().cast::<TOKEN_USER>()).User.Sid) != 0;
        Ok(is_ours
            || [WinBuiltinAdministratorsSid, WinLocalSystemSid]
                .iter()
                .any(|known| IsWellKnownSid(owner, *known) != 0))
    }
}
