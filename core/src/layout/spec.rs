//! A layout as text: a preset's name, or a spec.

use std::fmt;

use super::presets::{self, PRESETS};
use super::{Layout, Parts, epoch, invalid};
use crate::error::{Quoted, Result};
use crate::time::UnixMillis;

const MAX_BYTES: usize = 1024;
const EXAMPLE: &str = "Write a spec like 'time=41 worker=10 sequence=12 unit=1ms epoch=2025-01-01', \
                       or a name from snowflake_layouts.";
/// People who know `nextval` pass the name of a sequence or a table.
const NO_PRESET: &str = "Leave the layout out to get the default; snowflake IDs need no sequence. \
                         Or use a name from snowflake_layouts, or a spec like \
                         'time=41 worker=10 sequence=12 epoch=2025-01-01'.";

impl Layout {
    pub fn parse(text: &[u8]) -> Result<Self> {
        if text.len() > MAX_BYTES {
            let fault = format!("it has {} bytes, and the limit is {MAX_BYTES}", text.len());
            return Err(invalid(fault, EXAMPLE));
        }
        let text = plain_spelling(&String::from_utf8_lossy(text));
        if text.contains('=') {
            return parse_spec(&text)?.check();
        }
        presets::named(&text).ok_or_else(|| {
            invalid(format!("no preset is named {}", Quoted(text.trim())), NO_PRESET)
        })
    }

    /// The canonical spec.
    pub fn spec(&self) -> String {
        let parts = self.parts();
        let mut fields = [("datacenter", parts.datacenter), ("worker", parts.worker)].to_vec();
        fields.retain(|(_, bits)| *bits > 0);
        if parts.worker_above_datacenter {
            fields.reverse();
        }
        let place = if parts.sequence_above_node { 0 } else { fields.len() };
        fields.insert(place, ("sequence", parts.sequence));
        let fields: String = fields.iter().map(|(name, bits)| format!(" {name}={bits}")).collect();
        let unit = if parts.unit == 1000 { "1s".into() } else { format!("{}ms", parts.unit) };
        format!("time={}{fields} unit={unit} epoch={}", parts.time, UnixMillis(parts.epoch))
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match PRESETS.iter().find(|(_, layout)| layout == self) {
            Some((name, _)) => f.write_str(name),
            None => f.write_str(&self.spec()),
        }
    }
}

/// The text in lower case, with `=` after each key and only spaces between the parts. So a spec can be
/// pasted from JSON, YAML or a program.
fn plain_spelling(text: &str) -> String {
    let spaced = text.to_ascii_lowercase().replace([',', ';', '{', '}', '"', '\''], " ");
    let mut plain = String::new();
    for c in spaced.replace("=>", "=").replace(":=", "=").chars() {
        // The colons of a time follow digits.
        let ends_key =
            c == ':' && plain.trim_end().ends_with(|last: char| last.is_ascii_alphabetic());
        plain.push(if ends_key { '=' } else { c });
    }
    plain
}

/// Splits a spec into keys and values. A key is the word before `=`, so values may hold spaces.
fn assignments(text: &str) -> Result<Vec<(String, String)>> {
    let spaced = text.replace('=', " = ");
    let mut words = spaced.split_whitespace().peekable();
    let mut found: Vec<(String, String)> = Vec::new();
    while let Some(word) = words.next() {
        if word != "=" && words.next_if_eq(&"=").is_some() {
            let key = if word == "node" { "worker" } else { word };
            if found.iter().any(|(earlier, _)| earlier == key) {
                let alias = if key == "worker" { " (node is another name for it)" } else { "" };
                return Err(invalid(format!("{} is given twice{alias}", Quoted(key)), EXAMPLE));
            }
            found.push((key.into(), String::new()));
        } else if let Some((_, value)) = found.last_mut() {
            *value = format!("{value} {word}").trim_start().into();
        } else {
            return Err(invalid(format!("{} is not a key=value pair", Quoted(word)), EXAMPLE));
        }
    }
    Ok(found)
}

fn parse_spec(text: &str) -> Result<Parts> {
    let found = assignments(text)?;
    let mut parts = Parts { unit: 1, ..Parts::default() };
    for (key, value) in &found {
        let bits = || {
            let fault = || format!("{key} has width {}", Quoted(value));
            let number = ["bits", "bit"].iter().find_map(|unit| value.strip_suffix(unit));
            number
                .unwrap_or(value)
                .trim_end()
                .parse()
                .map_err(|_| invalid(fault(), "Give a whole number of bits, up to 64."))
        };
        match key.as_str() {
            "time" => parts.time = bits()?,
            "datacenter" => parts.datacenter = bits()?,
            "worker" => parts.worker = bits()?,
            "sequence" => parts.sequence = bits()?,
            "unit" => parts.unit = parse_unit(value)?,
            "epoch" => parts.epoch = epoch::parse(value)?,
            _ => {
                return Err(invalid(
                    format!("{} is not a part of a layout", Quoted(key)),
                    "The parts are time, datacenter, worker or node, sequence, unit and epoch.",
                ));
            }
        }
    }
    let mut order: Vec<&str> = found.iter().map(|(key, _)| key.as_str()).collect();
    if let Some(key) = ["time", "sequence", "epoch"].iter().find(|key| !order.contains(key)) {
        return Err(invalid(format!("{key} is missing"), EXAMPLE));
    }
    order.retain(|key| !["unit", "epoch"].contains(key));
    let fault = match order[..] {
        [first, ..] if first != "time" => format!("{first} comes before time"),
        [_, _, "sequence", _] => "sequence lies between datacenter and worker".into(),
        _ => {
            parts.sequence_above_node = order[1] == "sequence";
            parts.worker_above_datacenter = order.windows(2).any(|w| w == ["worker", "datacenter"]);
            return Ok(parts);
        }
    };
    Err(invalid(fault, "Write fields from high to low: time first, datacenter beside worker."))
}

fn parse_unit(value: &str) -> Result<u16> {
    let micros = value.parse::<jiff::SignedDuration>().ok().map(|unit| unit.as_micros());
    micros.filter(|us| us % 1000 == 0).and_then(|us| (us / 1000).try_into().ok()).ok_or_else(|| {
        let hint = "Use whole milliseconds from 1ms to 1s, with their unit, as in unit=10ms.";
        invalid(format!("unit is {}", Quoted(value)), hint)
    })
}
