//! A compiled program or library, and the marked lines of its source.

use std::fs;
use std::path::{Path, PathBuf};

use crate::{Cmd, Scratch, System, Toolchain, workspace};

/// Other tests share the file, so change only a copy.
#[derive(Clone, Debug)]
pub struct Artifact {
    pub toolchain: Toolchain,
    pub path: PathBuf,
    pub sources: Vec<PathBuf>,
    /// Where the compiler left its notes for gcov.
    pub(crate) object_dirs: Vec<PathBuf>,
}

impl Artifact {
    pub fn system(&self) -> System {
        self.toolchain.system()
    }

    pub fn dir(&self) -> &Path {
        self.path.parent().expect("it is in a folder")
    }

    /// The program by itself.
    pub fn alone(&self) -> Cmd {
        self.system().command(&self.path)
    }

    /// `tapline WORDS -- PROGRAM`. [`Cmd::option`] adds to the words, [`Cmd::arg`] to the program's arguments.
    pub fn tapline(&self, words: &str) -> Cmd {
        self.system().tapline(words).arg("--").arg(self)
    }

    /// The one line of the first source that is marked `@marker`.
    #[track_caller]
    pub fn line(&self, marker: &str) -> u32 {
        marked_line(&self.sources[0], marker)
    }

    /// Every line of the first source that is marked `@marker`.
    pub fn lines(&self, marker: &str) -> Vec<u32> {
        marked_lines(&self.sources[0], marker)
    }

    /// Copies it, with its PDB and the DLLs that it links, to where a test may strip, move or damage them.
    pub fn copy_to(&self, scratch: &Scratch) -> Artifact {
        let name = self.path.file_name().expect("it has a name");
        for file in crate::build::files_in(self.dir(), &["pdb", "dll", "dwo"]).iter().chain([&self.path]) {
            scratch.copy(file, file.file_name().expect("it has a name"));
        }
        Artifact { path: scratch.join(name), ..self.clone() }
    }
}

/// A file in `crates/tapline/tests/programs`. An absolute path stays as it is.
pub fn source(path: impl AsRef<Path>) -> PathBuf {
    workspace::root().join("crates/tapline/tests/programs").join(path).components().collect()
}

/// The lines of a source that hold the word `@marker`, as in `malloc(8); // @leak`.
pub fn marked_lines(path: impl AsRef<Path>, marker: &str) -> Vec<u32> {
    let path = source(path);
    let text = fs::read_to_string(&path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()));
    let is_marked = |line: &str| line.split_whitespace().any(|word| word.strip_prefix('@') == Some(marker));
    (1..).zip(text.lines()).filter(|(_, line)| is_marked(line)).map(|(number, _)| number).collect()
}

#[track_caller]
pub fn marked_line(path: impl AsRef<Path>, marker: &str) -> u32 {
    match marked_lines(&path, marker)[..] {
        [line] => line,
        ref lines => panic!("{} marks lines {lines:?} with @{marker}, not one line", path.as_ref().display()),
    }
}
