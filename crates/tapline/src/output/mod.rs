//! The output folder: which one a command gets, and how it takes it without harm to another run's results.

mod pattern;
mod reservation;

pub use pattern::FolderPattern;
pub use reservation::Reservation;
