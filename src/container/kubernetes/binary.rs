//! How this program gets into a pod whose image has nothing of ours, and what else runs there.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use crate::agent::{AGENT_COMMAND, VERSION};
use crate::env::Env;
use crate::process;

/// A volume of the pod, for the binary and whatever else is not the project.
pub const OWN_DIRECTORY: &str = "/testfile";
pub const IMAGE_VARIABLE: &str = "TESTFILE_RUNNER_IMAGE";
pub const INSTALLER: &str = "testfile-install";
const REPOSITORY: &str = "ghcr.io/testfile-dev/testfile";
const BLOCK_BYTES: usize = 256 << 10;

/// The first process. It reaps orphans, and ends when the agent does, or if none ever comes.
const INIT_SCRIPT: &str = "trap 'exit 0' USR1; trap 'exit 1' TERM; echo $$ > /testfile/keeper
while sleep 900 & wait $!; [ -e /testfile/taken ]; do :; done; exit 1";

/// This program gzipped, in a file without a name; none if there is no room for one.
/// A byte costs the cluster more to relay than it costs the pod to unpack.
static PACKED: LazyLock<Option<Arc<Mutex<File>>>> =
    LazyLock::new(|| pack().ok().map(|file| Arc::new(file.into())));

#[derive(Clone, PartialEq, Eq)]
pub enum Source {
    Ourselves,
    Image(String),
}

pub type Installation = Box<dyn Iterator<Item = io::Result<Vec<u8>>>>;

impl Source {
    pub fn preferred(host: &Env) -> Self {
        match host.non_empty(IMAGE_VARIABLE) {
            Some(image) => Self::Image(image.trim().to_owned()),
            None if is_static() => Self::Ourselves,
            None => Self::release(),
        }
    }

    pub fn release() -> Self {
        Self::Image(format!("{REPOSITORY}:{VERSION}"))
    }

    /// Makes use of the time that a pod takes to start.
    pub fn prepare(&self) {
        if *self == Self::Ourselves {
            let _ = std::thread::Builder::new().spawn(|| LazyLock::force(&PACKED));
        }
    }

    /// Starts an agent. It first prints a greeting of one line, and all after that is the agent's.
    pub fn command(&self) -> [String; 3] {
        // Unlike `head`, `dd` reads not a byte too many.
        let install = (*self == Self::Ourselves).then(|| {
            format!(
                "read -r blocks unpack \
                 && {{ dd bs={BLOCK_BYTES} count=$blocks iflag=fullblock 2>dd.log || cat dd.log >&2; }} \
                 | $unpack > testfile && [ -s testfile ] && chmod +x testfile &&"
            )
        });
        let script = format!(
            "cd {OWN_DIRECTORY} && {{ command -v gzip >/dev/null && printf 'gzip '; uname -m; }} \
             && : > taken && {} ./testfile {AGENT_COMMAND} {VERSION} \
             && signal=USR1 || signal=TERM; read -r keeper < keeper; kill -$signal $keeper",
            install.unwrap_or_default()
        );
        ["sh".to_owned(), "-c".to_owned(), script]
    }

    /// What that command reads after its greeting; none if our binary does not fit the node.
    pub async fn installation(&self, greeting: &str) -> io::Result<Option<Installation>> {
        if *self != Self::Ourselves {
            return Ok(Some(Box::new(std::iter::empty())));
        }
        if greeting.split_whitespace().last() != Some(std::env::consts::ARCH) {
            return Ok(None);
        }
        let has_gzip = greeting.starts_with("gzip ");
        let packed = spawn_blocking(move || has_gzip.then(|| PACKED.clone()).flatten()).await?;
        let (file, unpack) = match packed {
            Some(file) => (file, "gzip -d"),
            None => (Arc::new(File::open(process::own_program()?)?.into()), "cat"),
        };
        in_blocks(file, unpack).map(Some)
    }

    /// The part of a pod that waits for an agent, with an empty folder at `mount`.
    pub fn pod_part(&self, mount: &str) -> Value {
        let own = json!({"name": "testfile", "mountPath": OWN_DIRECTORY});
        let mut spec = json!({
            "volumes": [{"name": "testfile", "emptyDir": {}}, {"name": "project", "emptyDir": {}}],
            "containers": [{
                "command": ["sh", "-c", INIT_SCRIPT.replace('$', "$$")],
                "volumeMounts": [own, {"name": "project", "mountPath": mount}],
            }],
        });
        if let Self::Image(image) = self {
            spec["initContainers"] = json!([{
                "name": INSTALLER,
                "image": image,
                "imagePullPolicy": "IfNotPresent",
                "command": ["cp", "/usr/local/bin/testfile", OWN_DIRECTORY],
                "volumeMounts": [own],
            }]);
        }
        json!({"spec": spec})
    }
}

/// Whether this is a Linux program that needs no loader, and so no libraries of the image.
fn is_static() -> bool {
    #[cfg(target_os = "linux")]
    // SAFETY: it only reads a value that the kernel gave this process.
    return unsafe { libc::getauxval(libc::AT_BASE) } == 0;
    #[cfg(not(target_os = "linux"))]
    false
}

fn pack() -> io::Result<File> {
    // Unoptimised code would take longer to compress a program than to send it.
    let level = Compression::new(if cfg!(debug_assertions) { 0 } else { 2 });
    let mut packed = GzEncoder::new(tempfile::tempfile()?, level);
    let program = File::open(process::own_program()?)?;
    io::copy(&mut BufReader::with_capacity(BLOCK_BYTES, program), &mut packed)?;
    packed.finish()
}

/// The last block is filled up with zeros, which harm neither a program nor a gzip file.
fn in_blocks(file: Arc<Mutex<File>>, unpack: &str) -> io::Result<Installation> {
    let length = file.lock().unwrap_or_else(PoisonError::into_inner).metadata()?.len();
    let heading = format!("{} {unpack}\n", length.div_ceil(BLOCK_BYTES as u64));
    let blocks = (0..length).step_by(BLOCK_BYTES).map(move |start| {
        let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
        let mut block = vec![0; BLOCK_BYTES];
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(&mut block[..(length - start).min(BLOCK_BYTES as u64) as usize])?;
        Ok(block)
    });
    Ok(Box::new(std::iter::once(Ok(heading.into_bytes())).chain(blocks)))
}
