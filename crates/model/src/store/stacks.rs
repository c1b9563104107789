//! How a stack is stored. Format 2 lists indexes into the file's `frames`, and format 1 spells each frame out.
//!
//! A field that holds a stack names this module in `#[serde(with)]`. Serde passes no state to such a field, so the table
//! of the file that is being written or read is kept in a thread-local variable.

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::limits::MAX_FRAMES;
use crate::{Frame, FrameTable, Report};

thread_local! {
    static WRITTEN: RefCell<FrameTable> = RefCell::default();
    static READ: RefCell<ReadFrames> = RefCell::default();
}

/// Runs `write`, which serializes one file. Its indexes count from 0.
pub fn writing<T>(write: impl FnOnce() -> T) -> T {
    WRITTEN.take();
    let outcome = write();
    WRITTEN.take();
    outcome
}

pub fn serialize<S: Serializer>(frames: &[Arc<Frame>], serializer: S) -> Result<S::Ok, S::Error> {
    WRITTEN.with_borrow_mut(|table| serializer.collect_seq(frames.iter().map(|frame| table.index(frame))))
}

/// Serializes as the frames that the stacks before it refer to, so it must come after all of them.
pub struct WrittenFrames;

impl Serialize for WrittenFrames {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        WRITTEN.with_borrow(|table| serializer.collect_seq(table.iter()))
    }
}

/// What the stacks of one file held.
#[derive(Default)]
pub struct ReadFrames {
    spelled_out: FrameTable,
    /// The file's `frames` may come after its stacks. Until then an index is a placeholder with that index as its line.
    placeholders: FxHashMap<u32, Arc<Frame>>,
    /// Collects a stack, so that the stack itself is allocated once and at its exact size.
    buffer: Vec<Arc<Frame>>,
}

/// Runs `read`, which deserializes one file.
pub fn reading<T>(read: impl FnOnce() -> T) -> (T, ReadFrames) {
    READ.take();
    (read(), READ.take())
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Arc<Frame>>, D::Error> {
    READ.with_borrow_mut(|frames| deserializer.deserialize_seq(StackVisitor(frames)))
}

impl ReadFrames {
    /// Replaces the placeholders in `report` with the `listed` frames, or says what is wrong with the file.
    pub fn resolve(self, report: &mut Report, format: u32, listed: Vec<Frame>) -> Result<(), String> {
        let highest = self.placeholders.keys().max();
        if format == 1 {
            return highest.map_or(Ok(()), |_| Err("a stack holds an index, where format 1 has a frame".into()));
        }
        if self.spelled_out.iter().next().is_some() {
            return Err(format!("a stack holds a frame, where format {format} has an index"));
        }
        if let Some(index) = highest.filter(|&&index| index as usize >= listed.len()) {
            return Err(format!("it refers to frame {index}, which it does not list"));
        }
        let listed: Vec<_> = listed.into_iter().map(Arc::new).collect();
        for frame in report.frames_mut() {
            *frame = listed[frame.line.unwrap_or_default() as usize].clone();
        }
        let is_replaced = |placeholder| Arc::strong_count(placeholder) == 1;
        debug_assert!(self.placeholders.values().all(is_replaced), "`Report::frames_mut` misses a field");
        Ok(())
    }
}

struct StackVisitor<'a>(&'a mut ReadFrames);

impl<'de> Visitor<'de> for StackVisitor<'_> {
    type Value = Vec<Arc<Frame>>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of frames")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        while let Some(frame) = list.next_element_seed(FrameVisitor(self.0))? {
            if self.0.buffer.len() == MAX_FRAMES {
                return Err(de::Error::custom(format!("a stack has more than {MAX_FRAMES} frames")));
            }
            self.0.buffer.push(frame);
        }
        let mut stack = Vec::with_capacity(self.0.buffer.len());
        stack.append(&mut self.0.buffer);
        Ok(stack)
    }
}

struct FrameVisitor<'a>(&'a mut ReadFrames);

impl<'de> DeserializeSeed<'de> for FrameVisitor<'_> {
    type Value = Arc<Frame>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Arc<Frame>, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for FrameVisitor<'_> {
    type Value = Arc<Frame>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a frame or its index")
    }

    fn visit_u64<E: de::Error>(self, index: u64) -> Result<Arc<Frame>, E> {
        let index = u32::try_from(index).map_err(|_| E::invalid_value(de::Unexpected::Unsigned(index), &self))?;
        let placeholder = || Arc::new(Frame { line: Some(index), ..Frame::default() });
        Ok(self.0.placeholders.entry(index).or_insert_with(placeholder).clone())
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Arc<Frame>, A::Error> {
        Ok(self.0.spelled_out.intern(Frame::deserialize(MapAccessDeserializer::new(fields))?))
    }
}
