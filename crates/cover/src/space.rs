//! The covered modules of one process.

use std::collections::BTreeMap;
use std::sync::Arc;

use tapline_core::Address;

use crate::catalog::BinaryId;
use crate::image::{Image, SpareStubs};

pub type Loaded = (BinaryId, Arc<Image>);

#[derive(Clone, Default)]
pub struct AddressSpace {
    /// By their bases.
    images: BTreeMap<Address, Loaded>,
    /// The base of the module that the stubs at an address belong to.
    stub_owners: BTreeMap<Address, Address>,
    pub spare_stubs: SpareStubs,
    pub is_restored: bool,
}

impl AddressSpace {
    pub fn insert(&mut self, id: BinaryId, image: Image) {
        self.stub_owners.extend(image.stubs.map(|stubs| (stubs, image.range.start)));
        self.images.insert(image.range.start, (id, Arc::new(image)));
    }

    pub fn remove(&mut self, base: Address) {
        if let Some(stubs) = self.images.remove(&base).and_then(|(_, image)| image.stubs) {
            self.stub_owners.remove(&stubs);
            self.spare_stubs.release(stubs);
        }
    }

    pub fn images(&self) -> impl Iterator<Item = &Loaded> {
        self.images.values()
    }

    /// The module that holds `address`.
    pub fn image_at(&self, address: Address) -> Option<&Loaded> {
        let (_, loaded) = self.images.range(..=address).next_back()?;
        loaded.1.range.contains(&address).then_some(loaded)
    }

    /// The modules that may have a probe at `address`, the likeliest first. Only a probe in a hook's copy of an
    /// instruction is neither in its module nor among that module's stubs.
    pub fn owners_of(&self, address: Address) -> impl Iterator<Item = &Loaded> {
        let by_stubs = self.stub_owners.range(..=address).next_back().and_then(|(_, base)| self.images.get(base));
        let inside = self.image_at(address);
        let others = self.images().take(if inside.is_some() { 0 } else { usize::MAX });
        inside.or(by_stubs).into_iter().chain(others)
    }
}
