//! The arrays in graphs. Equal large ones share their memory, so that a model's weights are held once however often it is
//! traced.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use crate::data::Array;

/// A smaller array is not worth looking for.
const MIN_SHARED_BYTES: usize = 64 << 10;

/// The large constants of all graphs.
static SHARED: Mutex<Vec<Weak<Array>>> = Mutex::new(Vec::new());

/// An array in a graph. Two are equal if they have the same bits.
#[derive(Clone, Debug)]
pub(crate) struct Constant(pub Arc<Array>);

impl Constant {
    pub fn new(array: Array) -> Self {
        let constant = Self(Arc::new(array));
        // A decoded array remembers its source, for the hints of errors.
        if constant.0.bytes().len() < MIN_SHARED_BYTES || constant.0.is_decoded() {
            return constant;
        }
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        shared.retain(|array| array.strong_count() > 0);
        let known = shared.iter().filter_map(Weak::upgrade).map(Self).find(|known| *known == constant);
        known.unwrap_or_else(|| {
            shared.push(Arc::downgrade(&constant.0));
            constant
        })
    }
}

impl PartialEq for Constant {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0.ty() == other.0.ty() && self.0.bytes() == other.0.bytes()
    }
}

impl Eq for Constant {}

impl Hash for Constant {
    fn hash<H: Hasher>(&self, state: &mut H) {
        // A prefix tells constants apart well enough, and keeps sharing cheap for large weights.
        let bytes = self.0.bytes();
        bytes[..bytes.len().min(256)].hash(state);
    }
}
