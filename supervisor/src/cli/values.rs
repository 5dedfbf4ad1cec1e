//! Quantities, as people write them.

use forkline_formats::{MAX_TIME, Time};
use forkline_shm_ring::arena::{MAX_RING_BYTES, MIN_RING_BYTES};

fn number_and_unit(text: &str) -> (Option<f64>, String) {
    let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    (number.trim().parse().ok(), unit.to_lowercase())
}

pub fn ring_size(text: &str) -> Result<usize, String> {
    let (number, unit) = number_and_unit(text);
    let shift =
        ["", "k", "m", "g"].iter().position(|prefix| *prefix == unit.trim_end_matches('b').trim_end_matches('i'));
    let bytes = shift.zip(number).map(|(shift, number)| (number * f64::from(1 << (10 * shift))) as usize);
    let bytes = bytes.filter(|bytes| (MIN_RING_BYTES..=MAX_RING_BYTES).contains(bytes));
    bytes.map(|bytes| 1 << bytes.ilog2()).ok_or_else(|| "give a size from 16K to 1G, such as 64M".to_owned())
}

pub fn time(text: &str) -> Result<Time, String> {
    let (number, unit) = number_and_unit(text);
    let ns_per_unit = match unit.as_str() {
        "ns" => Some(1.0),
        "us" | "µs" | "μs" => Some(1e3),
        "ms" => Some(1e6),
        "" | "s" | "sec" => Some(1e9),
        "m" | "min" => Some(60e9),
        "h" => Some(3600e9),
        _ => None,
    };
    let ns = number.zip(ns_per_unit).map(|(number, factor)| (number * factor).round()).filter(|&ns| ns >= 0.0);
    let complaint = "give a time from the start of the recording, such as 1.5 (seconds), 200ms or 40us";
    ns.map(|ns| (ns as Time).min(MAX_TIME)).ok_or_else(|| complaint.to_owned())
}

pub fn span(text: &str) -> Result<Time, String> {
    time(text).map_err(|_| "give a duration, such as 30 (seconds), 500ms or 2min".to_owned())
}

pub fn keep(text: &str) -> Result<Time, String> {
    span(text)
        .and_then(|keep| if keep > 0 { Ok(keep) } else { Err("that would keep nothing; give more than 0".to_owned()) })
}

pub fn nanoseconds(text: &str) -> Result<Time, String> {
    let unit = if number_and_unit(text).1.is_empty() { "ns" } else { "" };
    time(&format!("{text}{unit}")).map_err(|_| "give a duration, such as 10000 (nanoseconds), 50us or 1ms".to_owned())
}

pub fn percent(text: &str) -> Result<f64, String> {
    let number = text.trim().strip_suffix('%').unwrap_or(text).trim().parse::<f64>().ok();
    let number = number.filter(|number| number.is_finite() && *number >= 0.0);
    number.ok_or_else(|| "give a percentage of 0 or more, such as 10% or 2.5%".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_people_write_them() {
        assert_eq!(
            ["1.5", "1.5s", "1500 ms", "1500000µs", "1.5e9ns", "0.025min"].map(time),
            [const { Ok(1_500_000_000) }; 6]
        );
        assert!(["", "s", "-1", "1 day", "nan", "1:30"].map(time).iter().all(Result::is_err));
    }

    #[test]
    fn sizes_are_read_as_people_write_them() {
        assert_eq!(["65536", "64k", "64kB", "64 KiB", "0.1M"].map(ring_size), [const { Ok(65536) }; 5]);
        assert!(["", "1", "2G", "-1M", "1x", "nan"].map(ring_size).iter().all(Result::is_err));
    }
}
