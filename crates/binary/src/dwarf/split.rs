//! Split DWARF: the binary keeps the lines, and the entries are in a `.dwo` file per unit or in one `.dwp` package.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use gimli::DwoId;
use tapline_core::GapKind;

use super::units::{self, Unit};
use super::{Context, Reader, Sections};
use crate::contents::Contents;
use crate::{image, paths};

impl<'a> Context<'a> {
    /// The unit that has `unit`'s entries.
    pub(super) fn with_entries(&self, unit: &'a Unit) -> &'a Unit {
        let Some(id) = unit.get().dwo_id else { return unit };
        let find = || {
            let found = self.in_package(unit, id).or_else(|| self.in_own_file(unit, id));
            if found.is_none() {
                let name = dwo_name(unit).unwrap_or_default();
                let problem = format!("{name} is missing or from another build, so inlined calls in it are not shown");
                self.module.gaps.add(
                    GapKind::NoDebugInfo,
                    problem,
                    "give the folder of its .dwo or .dwp files with --symbol-path",
                );
            }
            found
        };
        unit.split.get_or_init(find).as_deref().unwrap_or(unit)
    }

    fn in_package(&self, skeleton: &Unit, id: DwoId) -> Option<Box<Unit>> {
        let package = self.dwarf.package.get_or_init(|| {
            let name = format!("{}.dwp", self.module.origin.path.file_name()?.to_string_lossy());
            self.places(None, &name).iter().find_map(|path| {
                let sections = open(path)?;
                gimli::DwarfPackage::load(
                    |id| Ok::<_, gimli::Error>(sections.get(id, &self.module.gaps)),
                    Reader::default(),
                )
                .ok()
            })
        });
        other_half(skeleton, id, package.as_ref()?.find_cu(id, skeleton.get().dwarf).ok()??)
    }

    fn in_own_file(&self, skeleton: &Unit, id: DwoId) -> Option<Box<Unit>> {
        let name = dwo_name(skeleton)?;
        let folder = skeleton.get().comp_dir.map(|folder| folder.to_string_lossy()).unwrap_or_default();
        self.places(Some(&paths::join(&[&folder, &name])), &name).iter().find_map(|path| {
            let mut sections = open(path)?.load(&self.module.gaps);
            sections.make_dwo(skeleton.get().dwarf);
            other_half(skeleton, id, sections)
        })
    }

    fn places(&self, recorded: Option<&str>, name: &str) -> Vec<PathBuf> {
        let origin = &self.module.origin;
        let mut places: Vec<_> = recorded.map(|path| origin.views(Path::new(path))).unwrap_or_default();
        let folders =
            self.module.finder.folders_for(origin).into_iter().chain(self.dwarf.path.parent().map(Path::to_owned));
        places.extend(folders.flat_map(|folder| [folder.join(name), folder.join(paths::file_name(name))]));
        places.dedup();
        places
    }
}

fn dwo_name(skeleton: &Unit) -> Option<String> {
    let unit = skeleton.get();
    Some(unit.attr_string(unit.dwo_name().ok()??).ok()?.to_string_lossy().into_owned())
}

fn open(path: &Path) -> Option<Sections> {
    let contents = Contents::open(path).ok().filter(|contents| image::parse(contents).is_ok())?;
    Some(Sections::new(image::parse(contents.keep()).ok()?, true))
}

fn other_half(skeleton: &Unit, id: DwoId, sections: gimli::Dwarf<Reader>) -> Option<Box<Unit>> {
    let mut units = sections.units().map_while(Result::ok).filter_map(|header| sections.unit(header).ok());
    let mut unit = units.find(|unit| unit.dwo_id == Some(id))?;
    unit.copy_relocated_attributes(&skeleton.get());
    let budget = units::budget_for(&sections);
    Some(Box::new(Unit::new(Arc::new(sections), unit, budget)))
}
