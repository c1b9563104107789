//! Finds a source whose recorded path is relative, as `-ffile-prefix-map=$PWD=.` makes them.

use std::path::Path;

use tapline_binary::SourceFile;
use tapline_core::paths;

/// Such a path counts from the top of the project, which is somewhere above the current folder or the binary.
pub fn relative(file: &SourceFile, binary: &Path) -> Option<String> {
    if paths::is_absolute(&file.path) {
        return None;
    }
    let (here, binary) = (std::env::current_dir().ok()?, std::path::absolute(binary).ok()?);
    let under_any_top = |path: &String| {
        let mut candidates = here.ancestors().chain(binary.ancestors().skip(1)).map(|top| top.join(path));
        dunce::canonicalize(candidates.find(|candidate| candidate.is_file())?).ok()?.into_os_string().into_string().ok()
    };
    // The bare names of glibc's files, such as `time.c`, could be anyone's.
    under_any_top(&file.path).or_else(|| under_any_top(file.bare_path.as_ref().filter(|_| !file.may_be_glibc)?))
}
