//! The names and labels of what a run creates, valid on every engine.

use std::time::{SystemTime, UNIX_EPOCH};

pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const RUN: &str = "testfile/run";
pub const SERVICE: &str = "testfile/service";
pub const TEST: &str = "testfile/test";
/// Selects everything that any run has created.
pub const OURS: &str = "app.kubernetes.io/managed-by=testfile";

const LONGEST: usize = 63;
const RANDOM_DIGITS: usize = 4;

/// A run's id among containers: the time in base 36, and four random digits.
pub fn new_token() -> String {
    let digit = |value: u128| char::from_digit((value % 36) as u32, 36).unwrap_or('0');
    let mut digits: Vec<_> = (0..RANDOM_DIGITS).map(|_| digit(fastrand::u128(..))).collect();
    let mut ms = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
    while ms > 0 {
        digits.push(digit(ms));
        ms /= 36;
    }
    digits.into_iter().rev().collect()
}

/// When a token was made; none if the text is no token.
pub fn token_time(token: &str) -> Option<SystemTime> {
    let digits = token.get(..token.len().checked_sub(RANDOM_DIGITS)?)?;
    let is_plain = token.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let ms = u64::from_str_radix(digits, 36).ok().filter(|_| is_plain)?;
    UNIX_EPOCH.checked_add(std::time::Duration::from_millis(ms))
}

pub fn dns_name(name: &str) -> String {
    let name = name.to_lowercase();
    let is_valid = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'-';
    let runs = name.as_bytes().chunk_by(|a, b| is_valid(a) == is_valid(b));
    let kept = runs.flat_map(|run| if is_valid(&run[0]) { run } else { b"-" });
    let cut: String = kept.take(LONGEST).map(|&byte| char::from(byte)).collect();
    match cut.trim_matches('-') {
        "" => "svc".to_owned(),
        trimmed => trimmed.to_owned(),
    }
}

pub fn object_name(name: &str, token: &str, number: u32) -> String {
    let end = format!("-{token}-{number}");
    let mut start = format!("tf-{}", dns_name(name));
    start.truncate(LONGEST - end.len());
    start.trim_end_matches('-').to_owned() + &end
}

/// `role` is [`SERVICE`] or [`TEST`].
pub fn labels(token: &str, role: &'static str, name: &str) -> [(&'static str, String); 3] {
    [(MANAGED_BY, "testfile".to_owned()), (RUN, token.to_owned()), (role, dns_name(name))]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn names_become_dns_labels() {
        for (name, label) in [("My_DB", "my-db"), ("a__b-c", "a-b-c"), ("_x_", "x"), ("_", "svc")] {
            assert_eq!(dns_name(name), label);
        }
    }

    #[test]
    fn a_token_tells_its_time_and_other_text_does_not() {
        let age = token_time(&new_token()).unwrap().elapsed().unwrap();
        assert!(age.as_secs() < 600);
        for text in ["", "abcd", "abcdefgh/../", "ääääää"] {
            assert_eq!(token_time(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_name_gives_a_valid_object_name(name in "[-_a-zA-Z0-9äİ /]{0,90}", number: u32) {
            let valid = fancy_regex::Regex::new("^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$").unwrap();
            let object = object_name(&name, "mfx1k2p0abcd", number);
            prop_assert!(valid.is_match(&dns_name(&name)).unwrap());
            prop_assert!(valid.is_match(&object).unwrap());
            let end = format!("-mfx1k2p0abcd-{number}");
            prop_assert!(object.ends_with(&end));
        }
    }
}
