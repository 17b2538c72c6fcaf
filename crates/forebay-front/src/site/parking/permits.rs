//! Bounds the polls that are in the queue and the workers.
//!
//! The others wait their turn here, where it costs nothing and no overload rule reorders them.
//! Each section of the app has a share, so that one whose polls are slow holds up no other.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, Weak};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const MAX_IN_A_SECTION: usize = 256;
const MAX_IN_ALL: usize = 4 * MAX_IN_A_SECTION;

pub(super) struct Permits {
    all: Arc<Semaphore>,
    sections: RefCell<HashMap<Box<str>, Weak<Semaphore>>>,
}

/// One from its section and one from all, held until it is dropped.
pub(super) type Permit = [Option<OwnedSemaphorePermit>; 2];

impl Default for Permits {
    fn default() -> Self {
        Self { all: Arc::new(Semaphore::new(MAX_IN_ALL)), sections: RefCell::default() }
    }
}

impl Permits {
    pub(super) async fn take(&self, section: &str) -> Permit {
        let in_section = self.section(section).acquire_owned().await.ok();
        [in_section, self.all.clone().acquire_owned().await.ok()]
    }

    fn section(&self, name: &str) -> Arc<Semaphore> {
        let mut sections = self.sections.borrow_mut();
        if let Some(section) = sections.get(name).and_then(Weak::upgrade) {
            return section;
        }
        if sections.len() == sections.capacity() {
            sections.retain(|_, section| section.strong_count() > 0);
        }
        let section = Arc::new(Semaphore::new(MAX_IN_A_SECTION));
        sections.insert(name.into(), Arc::downgrade(&section));
        section
    }
}
