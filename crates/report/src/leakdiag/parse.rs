//! A log's XML, as the facts in it.

use std::borrow::Cow;
use std::path::Path;

use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Error as XmlError, Reader};
use tapline_core::text::printable;
use tapline_model::{Error, SizeCount};

#[derive(Default)]
pub struct Log {
    pub program: String,
    pub pid: Option<u32>,
    pub system: Option<String>,
    /// The numbers of those that were on.
    pub allocators: Vec<u64>,
    pub modules: Vec<Module>,
    pub stacks: Vec<Stack>,
}

pub struct Module {
    pub name: String,
    pub base: u64,
    pub end: u64,
}

#[derive(Default)]
pub struct Stack {
    pub blocks: u64,
    pub bytes: u64,
    pub sizes: Vec<SizeCount>,
    pub heaps: Vec<u64>,
    pub frames: Vec<Frame>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Frame {
    pub dll: Option<String>,
    pub function: Option<String>,
    pub offset: Option<u64>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub address: Option<u64>,
}

enum Fault {
    Truncated,
    Damaged(String),
}

pub fn parse(path: &Path, xml: &str) -> tapline_model::Result<Log> {
    let mut reader = Reader::from_str(xml);
    reader.config_mut().allow_dangling_amp = true;
    read_events(&mut reader).map_err(|fault| match fault {
        Fault::Truncated => Error::Truncated { path: path.to_owned() },
        Fault::Damaged(problem) => {
            let line = 1 + xml.bytes().take(reader.buffer_position() as usize).filter(|&byte| byte == b'\n').count();
            Error::Damaged { path: path.to_owned(), problem: format!("on line {line}, {}", printable(&problem)) }
        }
    })
}

fn read_events(reader: &mut Reader<&[u8]>) -> Result<Log, Fault> {
    let mut log = Log::default();
    loop {
        match reader.read_event()? {
            Event::Start(tag) if tag.name().as_ref() == "FILENAME" => log.program = text_in(reader, &tag)?,
            Event::Start(tag) if tag.name().as_ref() == "PID" => log.pid = text_in(reader, &tag)?.parse().ok(),
            Event::Start(tag) | Event::Empty(tag) => log.add(&Tag::of(&tag)?)?,
            Event::End(tag) if tag.name().as_ref() == "logdata" => break,
            Event::Eof => return Err(Fault::Truncated),
            _ => {}
        }
    }
    loop {
        match reader.read_event()? {
            Event::Start(_) | Event::Empty(_) => return Err(Fault::Damaged("another log follows the first".into())),
            Event::Eof if log.pid.is_none() => return Err(Fault::Damaged("it ends without naming a PID".into())),
            Event::Eof => return Ok(log),
            _ => {}
        }
    }
}

impl Log {
    fn add(&mut self, tag: &Tag) -> Result<(), Fault> {
        match tag.name {
            "STACK" => {
                let (blocks, bytes) = (tag.decimal("numallocs")?, tag.decimal("totalsize")?);
                self.stacks.push(Stack { blocks, bytes, ..Stack::default() });
            }
            "SIZESTAT" => {
                let (size, blocks) = (tag.decimal("size")?, tag.decimal("numallocs")?);
                self.stack()?.sizes.push(SizeCount { size, blocks });
            }
            "HEAPSTAT" => self.stack()?.heaps.extend(tag.hex("handle")),
            "FRAME" => self.stack()?.frames.push(Frame {
                dll: tag.text("dll").map(String::from),
                function: tag.text("function").map(String::from),
                offset: tag.hex("offset"),
                file: tag.text("filename").map(String::from),
                line: tag.text("line").and_then(|line| line.parse().ok()),
                address: tag.hex("addr"),
            }),
            "OS" => self.system = tag.text("name").map(String::from),
            "ALLOCATOR" if tag.decimal("state")? != 0 => self.allocators.push(tag.decimal("num")?),
            "MODULE_INFO" => {
                if let (Some(name), Some(base), Some(end)) = (tag.text("name"), tag.hex("base"), tag.hex("end")) {
                    self.modules.push(Module { name: name.to_owned(), base, end });
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn stack(&mut self) -> Result<&mut Stack, Fault> {
        self.stacks.last_mut().ok_or_else(|| Fault::Damaged("part of a stack comes before any STACK".into()))
    }
}

struct Tag<'a> {
    name: &'a str,
    attributes: Vec<(&'a str, Cow<'a, str>)>,
}

impl<'a> Tag<'a> {
    fn of(tag: &'a BytesStart) -> Result<Tag<'a>, Fault> {
        let mut attributes = tag.attributes();
        // The check for repeated names is of no use here, and slow on a tag with very many.
        let pairs = attributes.with_checks(false).map(|pair| pair.map(|pair| (pair.key.0, unescaped(pair.value))));
        Ok(Tag { name: tag.name().0, attributes: pairs.collect::<Result<_, _>>().map_err(XmlError::from)? })
    }

    /// `None` if it is missing or empty.
    fn text(&self, name: &str) -> Option<&str> {
        self.attributes
            .iter()
            .find(|(key, _)| *key == name)
            .map(|(_, value)| value.trim())
            .filter(|text| !text.is_empty())
    }

    fn decimal(&self, name: &str) -> Result<u64, Fault> {
        let number = self.text(name).and_then(|text| text.parse().ok());
        number.ok_or_else(|| Fault::Damaged(format!("{} has no whole number as its {name}", self.name)))
    }

    fn hex(&self, name: &str) -> Option<u64> {
        u64::from_str_radix(self.text(name)?.trim_start_matches("0x").trim_start_matches("0X"), 16).ok()
    }
}

fn text_in(reader: &mut Reader<&[u8]>, tag: &BytesStart) -> Result<String, Fault> {
    Ok(unescaped(reader.read_text(tag.name())?.into_inner()).trim().to_owned())
}

/// A bare `&`, as in `operator&`, is no reason to refuse a log.
fn unescaped(text: Cow<'_, str>) -> Cow<'_, str> {
    match unescape(&text) {
        Ok(Cow::Owned(plain)) => plain.into(),
        _ => text,
    }
}

impl From<XmlError> for Fault {
    fn from(error: XmlError) -> Fault {
        match error {
            // Each of these is markup that the file's end left open.
            XmlError::Syntax(_) | XmlError::IllFormed(quick_xml::errors::IllFormedError::MissingEndTag(_)) => {
                Fault::Truncated
            }
            _ => Fault::Damaged(error.to_string()),
        }
    }
}
