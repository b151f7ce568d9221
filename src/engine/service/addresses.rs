//! Which container service another one means by a name: the nearest that has it.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use crate::container::{Address, ServiceSpec};
use crate::engine::Engine;
use crate::plan::suite::{Suite, TestId};

#[derive(Default)]
pub struct Addresses(RefCell<Vec<Known>>);

struct Known {
    owner: Option<TestId>,
    sharing_key: Option<String>,
    address: Weak<Address>,
}

impl Addresses {
    /// Owners that share an instance share its address.
    pub fn reserve(
        &self,
        engine: &Engine,
        owner: Option<TestId>,
        spec: &ServiceSpec,
        sharing_key: Option<String>,
    ) -> Rc<Address> {
        let mut all = self.0.borrow_mut();
        all.retain(|known| known.address.strong_count() > 0);
        let shared = all
            .iter()
            .filter(|known| sharing_key.is_some() && known.sharing_key == sharing_key)
            .find_map(|known| known.address.upgrade());
        let address = shared.unwrap_or_else(|| engine.containers.address(spec));
        all.push(Known { owner, sharing_key, address: Rc::downgrade(&address) });
        address
    }

    /// Those of the same owner, then of its ancestors, then of the document, then all others.
    pub fn nearest_first(&self, suite: &Suite, owner: Option<TestId>) -> Vec<Rc<Address>> {
        let lineage = owner.into_iter().flat_map(|owner| suite.lineage(owner));
        let owners: Vec<_> = lineage.map(Some).chain([None]).collect();
        let all = self.0.borrow();
        let mut sorted: Vec<_> = all.iter().collect();
        sorted.sort_by_key(|known| {
            owners.iter().position(|&owner| owner == known.owner).unwrap_or(usize::MAX)
        });
        sorted.into_iter().filter_map(|known| known.address.upgrade()).collect()
    }
}
