//! The node settings in one word, by which a new process tells others what it has inherited.

use super::NodeSource;
use super::shared::digest;
use crate::error::Result;
use crate::sync::Atomic;

/// A number that was set by hand, or else the top bit and a digest of the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Summary(pub(super) u32);

impl Summary {
    /// All faulty settings have the same summary.
    pub fn of(source: &Result<NodeSource>) -> Self {
        match source.as_ref().ok() {
            Some(NodeSource::Settings(node)) => Self(node.cast_unsigned()),
            other => Self(1 << 31 | (digest(other) >> 32) as u32),
        }
    }

    /// The source, if the summary holds all of it.
    pub fn source(self) -> Option<NodeSource> {
        let unset = (self == Self::of(&Ok(NodeSource::Unset))).then_some(NodeSource::Unset);
        i32::try_from(self.0).ok().map(NodeSource::Settings).or(unset)
    }
}

/// Numbered questions, and the answer to the latest that has one. It also serves all earlier ones.
#[repr(C)]
pub struct Questions {
    asked: Atomic<i64>,
    /// The question's number in the upper half, and the summary in the lower.
    answered: Atomic<i64>,
}

impl Questions {
    /// Returns a number above those of all questions that were put before this call.
    pub fn ask(&self) -> u32 {
        self.asked.add(1);
        self.asked.get() as u32
    }

    pub fn answer(&self, question: u32, summary: Summary) {
        self.answered.raise(i64::from(question) << 32 | i64::from(summary.0));
    }

    pub fn answer_to(&self, question: u32) -> Option<Summary> {
        let answered = self.answered.get();
        (answered >> 32 >= question.into()).then_some(Summary(answered as u32))
    }
}
