//! Writing XML whose values come from a target.

use std::borrow::Cow;
use std::fmt::Display;

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesStart, BytesText, Event};
use tapline_core::text::printable;

pub struct Xml(Writer<Vec<u8>>);

pub type Attributes<'a> = &'a [(&'a str, &'a dyn Display)];

impl Xml {
    pub fn document(root: impl FnOnce(&mut Xml)) -> Vec<u8> {
        let mut xml = Xml(Writer::new_with_indent(Vec::new(), ' ', 2));
        xml.write(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)));
        root(&mut xml);
        let mut bytes = xml.0.into_inner();
        bytes.push(b'\n');
        bytes
    }

    pub fn element(&mut self, name: &str, attributes: Attributes, children: impl FnOnce(&mut Xml)) {
        let start = tag(name, attributes);
        self.write(Event::Start(start.borrow()));
        children(self);
        self.write(Event::End(start.to_end()));
    }

    pub fn empty(&mut self, name: &str, attributes: Attributes) {
        self.write(Event::Empty(tag(name, attributes)));
    }

    pub fn text(&mut self, name: &str, text: &str) {
        self.element(name, &[], |xml| xml.write(Event::Text(BytesText::new(&legal(text)))));
    }

    /// Markup of tapline's own, on a new line.
    pub fn verbatim(&mut self, markup: &str) {
        self.0.write_indent().expect("writing to memory cannot fail");
        self.0.get_mut().extend(markup.as_bytes());
    }

    fn write(&mut self, event: Event) {
        self.0.write_event(event).expect("writing to memory cannot fail");
    }
}

fn tag<'a>(name: &'a str, attributes: Attributes) -> BytesStart<'a> {
    let mut tag = BytesStart::new(name);
    for (name, value) in attributes {
        tag.push_attribute((*name, &*legal(&value.to_string())));
    }
    tag
}

/// XML has no way to write most control characters, nor these two, even escaped.
fn legal(text: &str) -> Cow<'_, str> {
    const BARRED: [char; 2] = ['\u{fffe}', '\u{ffff}'];
    if text.contains(BARRED) { printable(text).replace(BARRED, "\u{fffd}").into() } else { printable(text) }
}
