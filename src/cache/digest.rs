//! The digests that name and compare cache entries.

use std::fmt;
use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

/// The first half of a SHA-256.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digest([u8; 16]);

impl Digest {
    /// Differs from every other digest, so it matches nothing.
    pub fn random() -> Self {
        Self(fastrand::u128(..).to_le_bytes())
    }

    /// Enough to tell which of several values changed, and too little to recover a secret from.
    pub fn truncate(self) -> u16 {
        u16::from_le_bytes([self.0[0], self.0[1]])
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&hex::encode(self.0))
    }
}

/// `Hash` may encode `value` differently on another platform or compiler, which only costs a miss.
pub fn compute_digest(value: &impl Hash) -> Digest {
    let mut hasher = Sha256Hasher(Sha256::new());
    value.hash(&mut hasher);
    let full: [u8; 32] = hasher.0.finalize().into();
    Digest(std::array::from_fn(|index| full[index]))
}

struct Sha256Hasher(Sha256);

impl Hasher for Sha256Hasher {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        let full: [u8; 32] = self.0.clone().finalize().into();
        u64::from_le_bytes(std::array::from_fn(|index| full[index]))
    }
}
