//! The process table on macOS; the twin of `linux.rs`.

use std::io;
use std::path::PathBuf;

use nix::unistd::Pid;
use tokio::process::{Child, Command};

const TAG_VARIABLE: &str = "TESTFILE_RUNNER_TAG";

pub fn all() -> Vec<Pid> {
    // SAFETY: without a buffer the call only counts; with one, it is told the size in bytes.
    unsafe {
        let room = libc::proc_listallpids(std::ptr::null_mut(), 0).max(0) + 64;
        let mut pids: Vec<libc::pid_t> = vec![0; room as usize];
        let count =
            libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&pids[..]) as libc::c_int);
        pids.into_iter()
            .take(count.max(0) as usize)
            .filter(|&pid| pid > 0)
            .map(Pid::from_raw)
            .collect()
    }
}

/// The call fails for a zombie.
pub fn name_if_alive(pid: Pid) -> Option<String> {
    let mut name = [0_u8; 64];
    // SAFETY: the call is told the buffer's size.
    let length =
        unsafe { libc::proc_name(pid.as_raw(), name.as_mut_ptr().cast(), name.len() as u32) };
    (length > 0).then(|| String::from_utf8_lossy(&name[..length as usize]).into_owned())
}

pub fn has_variable(pid: Pid, entry: &str) -> bool {
    read_process_strings(pid).split(|&byte| byte == 0).any(|one| one == entry.as_bytes())
}

pub fn spawn_with_tag(command: &mut Command, tag: u64) -> io::Result<Child> {
    command.env(TAG_VARIABLE, tag.to_string()).spawn()
}

pub fn read_tag(pid: Pid) -> Option<u64> {
    read_process_strings(pid).split(|&byte| byte == 0).find_map(|entry| {
        str::from_utf8(entry).ok()?.strip_prefix(TAG_VARIABLE)?.strip_prefix('=')?.parse().ok()
    })
}

/// The arguments and environment of `pid`, separated by NUL bytes. Empty if they are unreadable.
fn read_process_strings(pid: Pid) -> Vec<u8> {
    let mut query = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid.as_raw()];
    // The system's limit on arguments and environment together.
    let mut strings = vec![0_u8; 1 << 20];
    let mut length = strings.len();
    // SAFETY: the call is told the sizes of the query and the buffer, and is given nothing to set.
    let status = unsafe {
        libc::sysctl(
            query.as_mut_ptr(),
            query.len() as u32,
            strings.as_mut_ptr().cast(),
            &raw mut length,
            std::ptr::null_mut(),
            0,
        )
    };
    strings.truncate(if status == 0 { length } else { 0 });
    strings
}

pub fn own_program() -> io::Result<PathBuf> {
    std::env::current_exe()
}
