//! SARIF 2.1.0, which editors and code scanning services show beside the source.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::model::{Frame, Kind, Leaks, Report, Site, own_frame};
use crate::paths::{self, Root};

const SCHEMA: &str = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
/// What relative addresses start from.
const BASE: &str = "SRCROOT";
const UNRUN_SITE: &str = "unrun-allocation-site";

pub fn write(report: &Report, leaks: &Leaks, root: &Root) -> Vec<u8> {
    let suspects = leaks.ranked().into_iter().filter(|site| leaks.is_suspect(site.kind));
    let mut results: Vec<Value> = suspects.map(|site| leak(site, leaks, root)).collect();
    for file in report.coverage.iter().flat_map(|coverage| coverage.files()) {
        results.extend(file.allocation_sites.iter().filter(|site| !site.ran).map(|site| {
            json!({
                "ruleId": UNRUN_SITE,
                "level": "note",
                "message": message(&format!("This call to {} never ran, so it was not checked for leaks.", site.allocator)),
                "locations": [{ "physicalLocation": place(&file.path, site.line, root) }],
            })
        }));
    }
    let gaps = report.gaps.iter().map(|gap| json!({ "level": "warning", "message": message(&gap.to_string()) }));
    let mut run = json!({
        "tool": { "driver": { "name": "tapline", "version": env!("CARGO_PKG_VERSION"), "rules": rules() } },
        "invocations": [{ "executionSuccessful": true, "toolExecutionNotifications": gaps.collect::<Value>() }],
        "properties": { "allocations": leaks.allocations() },
    });
    run["results"] = results.into();
    if is_absolute(&root.0) {
        run["originalUriBaseIds"] =
            json!({ BASE: { "uri": uri(&format!("{}/", root.0.trim_end_matches(['/', '\\']))) } });
    }
    let mut log = json!({ "$schema": SCHEMA, "version": "2.1.0" });
    log["runs"] = vec![run].into();
    format!("{log}\n").into_bytes()
}

fn rules() -> Value {
    [
        (Kind::Lost.name(), "Memory leak", "Nothing points at these blocks any more, so they can never be freed."),
        (Kind::Indirect.name(), "Indirect memory leak", "Only lost blocks point at these blocks. Fix those first."),
        (Kind::Possible.name(), "Possible memory leak", "Only pointers into their middle lead to these blocks."),
        (Kind::Reachable.name(), "Memory never freed", "The program still pointed at these blocks, and had not freed them."),
        (UNRUN_SITE, "Allocation never ran", "No leak from this call could be found, because no test reached it."),
    ]
    .iter()
    .map(|(id, title, text)| {
        json!({ "id": id, "shortDescription": message(title), "fullDescription": message(text), "help": message(text) })
    })
    .collect()
}

fn leak(site: &Site, leaks: &Leaks, root: &Root) -> Value {
    let frames = site.frames.iter().map(|frame| {
        let mut entry = json!({ "location": location(frame, root) });
        frame.module.iter().for_each(|module| entry["module"] = json!(module));
        entry
    });
    let blamed = site.frames.get(own_frame(&site.frames).unwrap_or(0));
    let with = if site.allocator.is_empty() { String::new() } else { format!(" with {}", site.allocator) };
    let within = blamed.map(|frame| format!(" in {}", frame.name())).unwrap_or_default();
    json!({
        "ruleId": site.kind.name(),
        "level": if leaks.failing_kinds.contains(&site.kind) { "error" } else { "warning" },
        "message": message(&format!("{} {}, allocated{with}{within}.", site.amount(), site.kind.phrase())),
        "locations": blamed.iter().map(|frame| location(frame, root)).collect::<Value>(),
        "stacks": [{ "message": message("Allocated here"), "frames": frames.collect::<Value>() }],
        "partialFingerprints": { "stackId/v1": site.stack_id },
        "properties": { "bytes": site.bytes, "blocks": site.blocks, "family": site.family, "pid": site.pid },
    })
}

fn location(frame: &Frame, root: &Root) -> Value {
    let name = frame.name();
    let mut location = json!({ "message": message(&name), "logicalLocations": [{ "fullyQualifiedName": name }] });
    // GitHub rejects a whole log for one result that is in no file, so a frame without a line is in its module.
    match (frame.place(), &frame.module) {
        (Some((file, line)), _) => location["physicalLocation"] = place(file, line, root),
        (None, Some(module)) => location["physicalLocation"] = json!({ "artifactLocation": artifact(module, root) }),
        (None, None) => {}
    }
    location
}

fn place(path: &str, line: u32, root: &Root) -> Value {
    json!({ "artifactLocation": artifact(path, root), "region": { "startLine": line.max(1) } })
}

fn artifact(path: &str, root: &Root) -> Value {
    match root.portable(path) {
        path if is_absolute(&path) => json!({ "uri": uri(&path) }),
        path => json!({ "uri": uri(&path), "uriBaseId": BASE }),
    }
}

/// Viewers take `[text](target)` for a link, and names such as `operator new[](unsigned long)` look like one.
fn message(text: &str) -> Value {
    json!({ "text": text.replace("](", "] (") })
}

fn is_absolute(path: &str) -> bool {
    path.starts_with(['/', '\\']) || has_drive(path)
}

fn has_drive(path: &str) -> bool {
    matches!(path.as_bytes(), [drive, b':', ..] if drive.is_ascii_alphabetic())
}

fn uri(path: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');
    let encode = |text| utf8_percent_encode(text, RESERVED);
    match &*paths::with_slashes(path) {
        path if has_drive(path) => format!("file:///{}{}", &path[..2], encode(&path[2..])),
        path if path.starts_with("//") => format!("file:{}", encode(path)),
        path if path.starts_with('/') => format!("file://{}", encode(path)),
        path => encode(path).to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::uri;

    #[test]
    fn paths_of_both_systems_become_addresses() {
        assert_eq!(uri(r"C:\My Code\é#1.cpp"), "file:///C:/My%20Code/%C3%A9%231.cpp");
        assert_eq!(uri(r"\\host\share\a.c"), "file://host/share/a.c");
        assert_eq!(uri("/src/a.c"), "file:///src/a.c");
        assert_eq!(uri("src/a:b.c"), "src/a%3Ab.c");
    }
}
