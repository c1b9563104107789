//! Seeded damage to small inputs. `TAPLINE_MUTATIONS` sets how many copies of each are tried.

use std::panic::{self, AssertUnwindSafe};

use fastrand::Rng;

const NUMBERS: [&str; 8] = ["0", "1", "-1", "1e999", "2147483648", "4294967295", "4294967296", "18446744073709551615"];
const ODDITIES: [&str; 14] = ["é", "İ", "\0", "\x1b", "\r", "\n", "\\", "\"", "*", "(", ")", ":", "..", "\u{feff}"];

/// `read` gives the message of a refusal, which must hold `name`. Some copies must pass and some fail, or the damage
/// has not tested both the parser and what comes after it.
pub fn try_mutations(original: &[u8], name: &str, read: impl Fn(&[u8]) -> Result<(), String>) {
    read(original).unwrap();
    let rounds = std::env::var("TAPLINE_MUTATIONS").map_or(150, |count| count.parse().unwrap());
    let mut refused = 0;
    for seed in 1..=rounds {
        let (mut random, mut bytes) = (Rng::with_seed(seed), original.to_vec());
        (0..random.usize(1..=3)).for_each(|_| damage(&mut bytes, &mut random));
        let case = || format!("seed {seed}: {}", bytes.escape_ascii());
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| read(&bytes))).unwrap_or_else(|_| panic!("{}", case()));
        if let Err(message) = outcome {
            assert!(message.contains(name), "{message}\n{}", case());
            refused += 1;
        }
    }
    assert!(refused > 0 && refused < rounds, "{refused} of {rounds} were refused");
}

fn damage(bytes: &mut Vec<u8>, random: &mut Rng) {
    if bytes.is_empty() {
        return;
    }
    let at = random.usize(..bytes.len());
    let next =
        |from: usize, is_it: fn(&u8) -> bool| bytes[from..].iter().position(is_it).map_or(bytes.len(), |to| from + to);
    let line_start = bytes[..at].iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
    let line = line_start..bytes.len().min(next(at, |&byte| byte == b'\n') + 1);
    let digit = next(at, u8::is_ascii_digit);
    let (range, with) = match random.u8(..10) {
        0..=3 => (digit..next(digit, |byte| !byte.is_ascii_digit()), random.choice(NUMBERS).unwrap().into()),
        4 => (at..at, random.choice(ODDITIES).unwrap().into()),
        5 => (at..at + 1, vec![bytes[at] ^ 1 << random.u8(..8)]),
        6 => (at..at + 1, vec![random.u8(..)]),
        7 => (line, Vec::new()),
        8 => (line.clone(), bytes[line].repeat(2)),
        _ => (at..bytes.len(), Vec::new()),
    };
    bytes.splice(range, with);
}
