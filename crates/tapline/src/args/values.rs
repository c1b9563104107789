//! The values that options take. clap puts the option and the text in front of each message.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use tapline_core::Pid;
use tapline_core::text::Encoding;
use tapline_leaks::StackWalk;
use tapline_model::{Family, Kind, Ratio};
use tapline_report::{Destination, DiffFormat};

use crate::run::Linger;

/// Keeps deadlines within what a clock can hold.
const LONGEST_TIME: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

pub fn pid(text: &str) -> Result<Pid, String> {
    let number = text.parse::<u32>().ok().filter(|&number| number != 0);
    number.map(Pid).ok_or("give the number of a process".into())
}

fn time(text: &str) -> Result<Duration, String> {
    let time = humantime::parse_duration(text).map_err(|_| "give a time with its unit, such as 300ms, 30s or 5m")?;
    Ok(time.min(LONGEST_TIME))
}

pub fn period(text: &str) -> Result<Duration, String> {
    Some(time(text)?).filter(|time| !time.is_zero()).ok_or("give a time above zero".into())
}

pub fn linger(text: &str) -> Result<Linger, String> {
    if text.eq_ignore_ascii_case("forever") { Ok(Linger::Forever) } else { time(text).map(Linger::For) }
}

pub fn size(text: &str) -> Result<u64, String> {
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit: Option<u64> = match unit.trim().to_ascii_lowercase().as_str() {
        "" | "b" => Some(1),
        "k" | "kb" | "kib" => Some(1 << 10),
        "m" | "mb" | "mib" => Some(1 << 20),
        "g" | "gb" | "gib" => Some(1 << 30),
        _ => None,
    };
    let bytes = digits.parse().ok().and_then(|count| unit?.checked_mul(count));
    bytes.ok_or("give a whole number of bytes, such as 100, 4K or 1M".into())
}

pub fn encoding(text: &str) -> Result<&'static Encoding, String> {
    Encoding::for_label(text.as_bytes()).ok_or("give an encoding such as utf-16, shift_jis, gbk or windows-1252".into())
}

pub fn stack_walk() -> impl TypedValueParser<Value = StackWalk> {
    PossibleValuesParser::new(["unwind", "frame-pointers"])
        .map(|name| if name.eq_ignore_ascii_case("unwind") { StackWalk::UnwindData } else { StackWalk::FramePointers })
}

pub fn families(text: &str) -> Result<BTreeSet<Family>, String> {
    set_of(text, &Family::ALL)
}

pub fn kinds(text: &str) -> Result<BTreeSet<Kind>, String> {
    if text.eq_ignore_ascii_case("none") { Ok(BTreeSet::new()) } else { set_of(text, &Kind::ALL) }
}

fn set_of<T: Copy + Ord + fmt::Display>(text: &str, all: &[T]) -> Result<BTreeSet<T>, String> {
    let mut set = BTreeSet::new();
    for name in text.split(',').map(str::trim) {
        match all.iter().find(|item| item.to_string().eq_ignore_ascii_case(name)) {
            Some(item) => set.extend([item]),
            None if name.eq_ignore_ascii_case("all") => set.extend(all),
            None => {
                let names: Vec<String> = all.iter().map(T::to_string).collect();
                return Err(format!("'{name}' is not one of {}", names.join(", ")));
            }
        }
    }
    Ok(set)
}

/// A share from 0 to 100.
#[derive(Clone, Copy, Debug)]
pub struct Percent(f64);

impl Percent {
    pub fn is_reached_by(self, ratio: Ratio) -> bool {
        // In whole millionths of a percent, because 57 of 100 is below 57 in floating point.
        u128::from(ratio.covered) * 100_000_000 >= u128::from(ratio.total) * (self.0 * 1e6).round() as u128
    }
}

impl FromStr for Percent {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Percent, Self::Err> {
        let number = text.trim_end_matches('%').trim().parse().ok().filter(|number| (0.0..=100.0).contains(number));
        number.map(Percent).ok_or("give a number from 0 to 100, such as 80 or 92.5")
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", self.0)
    }
}

/// `FORMAT[:PATH]` for a comparison.
#[derive(Clone)]
pub struct DiffExport {
    pub format: DiffFormat,
    pub destination: Destination,
}

impl FromStr for DiffExport {
    type Err = String;
    fn from_str(text: &str) -> Result<DiffExport, String> {
        let (format, destination) = Destination::split(text);
        Ok(DiffExport { format: format.parse()?, destination })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_binary_units() {
        assert_eq!(["100", "4K", "1 MiB", "2gb"].map(size), [100, 4096, 1 << 20, 2 << 30].map(Ok));
        for text in ["", "K", "-1", "1.5M", "4X", "99999999999999999G"] {
            assert!(size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn lists_take_any_case_and_name_a_stranger() {
        assert_eq!(families("CRT, com-internal"), Ok([Family::Crt, Family::ComInternal].into()));
        assert_eq!(families("all").unwrap().len(), 7);
        assert_eq!(kinds("none"), Ok([].into()));
        assert_eq!(kinds("lost,gone").unwrap_err(), "'gone' is not one of lost, indirect, possible, reachable");
    }

    #[test]
    fn a_threshold_that_is_met_exactly_passes() {
        let reaches =
            |covered, total, text: &str| text.parse::<Percent>().unwrap().is_reached_by(Ratio { covered, total });
        assert!((0..=100).all(|lines| reaches(lines, 100, &lines.to_string())));
        assert!(reaches(583, 1000, "58.3%"));
        assert!(!reaches(99_999, 100_000, "100"));
    }

    #[test]
    fn a_time_needs_a_unit() {
        assert_eq!(period("300ms"), Ok(Duration::from_millis(300)));
        assert!(period("30").is_err() && period("0s").is_err());
    }
}
